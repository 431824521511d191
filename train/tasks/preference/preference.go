// Package preference registers the task "preference": direct preference optimization (DPO),
// which makes a chosen answer likelier than a rejected one, relative to the starting model.
package preference

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/language"
)

const name = "preference"

type config struct {
	Preference struct {
		Beta float64 `yaml:"beta"`
	} `yaml:"preference"`
	Sample language.SampleConfig `yaml:"sample"`
}

func init() {
	defaults := config{Sample: language.DefaultSample}
	defaults.Preference.Beta = 0.1
	train.Register(train.Task[config, example]{Name: name, Defaults: defaults, Prepare: prepare})
}

// An example is a prompt with each of its two answers.
type example struct {
	chosen, rejected language.Encoded
	number           int // among those of all the files
}

type task struct {
	*language.Model
	beta float64
	reference
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[example], error) {
	if beta := c.Preference.Beta; !(beta > 0) || math.IsInf(beta, 1) {
		return nil, &train.KeyError{Key: "preference.beta", Err: fmt.Errorf("%v must be finite and positive", beta)}
	}
	if err := c.Sample.Check(); err != nil {
		return nil, err
	}
	m, err := language.Prepare(ctx, name, setup)
	if err != nil {
		return nil, err
	}
	t, job := &task{Model: m, beta: c.Preference.Beta}, language.NewJob[example](m)
	job.Score, job.StepMetrics, job.State = t.score, true, &t.reference
	job.Begin = func(ctx context.Context) error { return t.compute(ctx, m.Model, setup.Processes) }
	job.Read = func(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
		examples, err := t.read(ctx, files)
		if err == nil && len(t.examples) > examples.Len() { // the starting model's scores are kept for these too
			job.Identity["data.val"] = examples.Source
		}
		return examples, err
	}
	job.Show = func(e example) string {
		return fmt.Sprintf("chosen:\n%s\nrejected:\n%s", m.Show(e.chosen.Sequence()), m.Show(e.rejected.Sequence()))
	}
	job.Length = func(e example) int { return len(e.chosen) + len(e.rejected) - 2 }
	sample, err := c.Sample.Sampler(m, setup.Seed)
	if job.SampleFirst = len(c.Sample.Questions) > 0; sample != nil {
		job.Sample = func(ctx context.Context, examples data.Dataset[example]) (string, error) {
			first, _ := examples.At(0) // they are in memory
			return sample(ctx, data.Slice[data.Sequence]{first.chosen.Sequence()})
		}
	}
	return job, err
}

// Without a prompt, each answer is a whole conversation.
var layouts = [][]string{{"prompt", "chosen", "rejected"}, {"chosen", "rejected"}}

func (t *task) itemsOf(layout int, row data.Row) ([]language.Item, error) {
	read := t.Pair
	if layout > 0 {
		read = language.LastAnswer
	}
	chosen, chosenErr := read(row, "chosen")
	rejected, err := read(row, "rejected")
	if layout > 0 && chosenErr != nil {
		chosenErr = fmt.Errorf("the row has no prompt, and %w", chosenErr)
	}
	return []language.Item{chosen, rejected}, cmp.Or(chosenErr, err)
}

func (t *task) read(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
	if err := t.CheckFields(ctx, files, layouts, func(layout int, row data.Row) { _, _ = t.itemsOf(layout, row) }); err != nil {
		return nil, err
	}
	first := len(t.examples)
	source, err := t.Collect(ctx, files, layouts, t.itemsOf, func(both []language.Encoded) {
		t.examples = append(t.examples, example{both[0], both[1], len(t.examples)})
	})
	t.Scores = tensor.NewState(tensor.Zeros(len(t.examples), 2).To(nn.Params(t.Model.Model)[0].Value().Device()))
	return &train.Examples[example]{Dataset: data.Slice[example](t.examples[first:]), Source: source}, err
}

// score is -log σ(β·(chosen - rejected)), where each is how far its answer's log-probability has risen.
func (t *task) score(batch []example) train.Score {
	nn.SetTraining(t.Model.Model, false) // with dropout, the model would differ from itself
	numbers := make([]int, len(batch))
	for i, e := range batch {
		numbers[i] = e.number
	}
	rewards := logProbabilities(t.Model.Model, batch).Sub(t.Scores.Value().IndexSelect(0, tensor.FromSlice(numbers))).Mul(t.beta)
	chosen, rejected := rewards.Index(1, 0).Detach(), rewards.Index(1, 1).Detach()
	return train.Score{
		Loss: nn.CrossEntropy(rewards, tensor.Full(tensor.Int64, 0, len(batch))), Count: len(batch),
		Metrics: map[string]*tensor.Tensor{
			"reward_chosen": chosen.Mean(), "reward_rejected": rejected.Mean(), "reward_margin": chosen.Sub(rejected).Mean(),
			"accuracy": chosen.Greater(rejected).Cast(tensor.Float32).Mean(),
		},
	}
}
