// Package preference registers the task "preference": direct preference optimization (DPO),
// which makes a chosen answer likelier than a rejected one, relative to the starting model.
package preference

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks"
)

type config struct {
	Preference struct {
		Beta float64 `yaml:"beta"`
	} `yaml:"preference"`
	Sample tasks.SampleConfig `yaml:"sample"`
}

func init() {
	defaults := config{Sample: tasks.DefaultSample}
	defaults.Preference.Beta = 0.1
	train.Register(train.Definition[config]{
		Name: "preference", Defaults: defaults, Prepare: prepare,
		Traits: train.Traits{Unit: "pairs", StepMetrics: true, RateScale: 0.1},
	})
}

type task struct {
	*tasks.Policy
	beta float64
}

func prepare(ctx context.Context, setup train.Setup, c config) (train.Task, error) {
	beta := c.Preference.Beta
	if !(beta > 0) || math.IsInf(beta, 1) {
		return nil, train.KeyErrorf("preference.beta", "%v must be finite and positive", beta)
	}
	policy, err := tasks.OpenPolicy(ctx, setup, c.Sample)
	return task{policy, beta}, err
}

func (t task) Examples(ctx context.Context, files *table.Files) (*examples.Set, error) {
	set, err := t.Read(ctx, files, examples.Preferences)
	if err != nil || t.Setup.Use != train.Training {
		return set, err
	}
	t.Add(set)
	if t.Setup.Defaults < train.CurrentDefaults {
		return set, nil
	}
	kept, err := set.Filter(func(e examples.Example) bool { return !slices.Equal(e.Parts[0].IDs, e.Parts[1].IDs) })
	if equal := set.Len() - kept.Len(); equal > 0 {
		t.Setup.Logf("%v: leaving out %d of %d rows, whose answers are equal within %d tokens", files, equal, set.Len(), t.Encoder.Limit)
	}
	return kept, err
}

// Collate gives -log σ(β·(chosen - rejected)), where each is how far its answer's log-probability has risen.
func (t task) Collate(batch []examples.Example) (train.Scorer, error) {
	logRatios := t.LogRatios(batch, 0)
	return func() train.Score {
		rewards := logRatios().Mul(t.beta)
		chosen, rejected := rewards.Index(1, 0).Detach(), rewards.Index(1, 1).Detach()
		return train.Score{
			Loss: nn.CrossEntropy(rewards, tensor.Full(tensor.Int64, 0, len(batch))), Count: len(batch),
			Metrics: map[string]*tensor.Tensor{
				"reward_chosen": chosen.Mean(), "reward_rejected": rejected.Mean(), "reward_margin": chosen.Sub(rejected).Mean(),
				"accuracy": chosen.Greater(rejected).Cast(tensor.Float32).Mean(),
			},
		}
	}, nil
}

func (t task) Show(e examples.Example) string {
	return fmt.Sprintf("chosen:\n%s\nrejected:\n%s", e.Parts[0].Show(t.Model.Tokenizer), e.Parts[1].Show(t.Model.Tokenizer))
}
