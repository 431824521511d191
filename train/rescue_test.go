package train_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

var errFailure = errors.New("a failure")

// fit trains for six steps, from any checkpoint in a folder. The fourth step fails in the way that is named, if any.
func fit(t *testing.T, folder, failure string, overlap, withPosition bool) (weights *tensor.Tensor, resumedAfter int, err error) {
	tensor.Seed(1)
	model := nn.Sequential{nn.NewLinear(1, 8), nn.NewDropout(0.5), nn.NewLinear(8, 1)}
	loader := &data.Loader[float32]{Dataset: data.Slice[float32]{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, BatchSize: 1}
	loader.Transform = func(x float32, _ *rand.Rand) (float32, error) {
		switch {
		case x == 8 && failure == "data":
			return 0, errFailure
		case x == 8 && failure == "loss":
			return float32(math.NaN()), nil
		}
		return x, nil
	}
	loop := train.Loop[[]float32]{
		Model: model, Optimizer: optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.1}),
		Loss: func(batch []float32) (*tensor.Tensor, int) {
			return model.Forward(tensor.FromSlice(batch, 1, 1).Add(tensor.SharedRNG().Uniform(1))).Square().Mean(), 1
		},
		Batches: loader.Forever(), Steps: 6, GradAccum: 2, Overlap: overlap, Checkpoints: &train.Checkpoints{Folder: folder},
		OnStep: func(m train.Metrics) error {
			return map[bool]error{true: errFailure}[m.Step == 3 && failure == "report"]
		},
	}
	if withPosition {
		loop.Checkpoints.Position = &loader.Position
	}
	_, err = loop.Resume()
	testutil.Must(t, err)
	resumedAfter = loop.Optimizer.Steps()
	err = loop.Run(t.Context())
	return nn.Params(model)[0].Value(), resumedAfter, err
}

func TestAnErrorLeavesACheckpointThatResumesExactly(t *testing.T) {
	want, _, err := fit(t, t.TempDir(), "", false, true)
	testutil.Must(t, err)
	for _, failure := range []string{"data", "loss", "report"} {
		for _, c := range []struct{ overlap, withPosition bool }{{false, true}, {true, true}, {false, false}} {
			folder := t.TempDir()
			_, _, err := fit(t, folder, failure, c.overlap, c.withPosition)
			testutil.Fails(t, err, "has a checkpoint")
			got, resumedAfter, err := fit(t, folder, "", c.overlap, c.withPosition)
			if err != nil || resumedAfter < 3 {
				t.Errorf("%s, %+v: it resumed after step %d, and gave %v", failure, c, resumedAfter, err)
			}
			testutil.Close(t, failure, got, want, 0)
		}
	}
}

func TestAScoresWeightCounts(t *testing.T) {
	model := nn.NewLinear(1, 1)
	loop := train.Loop[[]float64]{
		Model: model, Optimizer: optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 1}), Steps: 1, GradAccum: 2,
		Batches: (&data.Loader[float64]{Dataset: data.Slice[float64]{1, 3}, BatchSize: 1}).Forever(),
		Score: func(batch []float64) train.Score {
			return train.Score{Loss: model.Forward(tensor.Zeros(1, 1)).Sum().Mul(batch[0]), Count: 1, Weight: batch[0]}
		},
	}
	before := testutil.Values[float64](t, model.Bias.Value())[0]
	testutil.Must(t, loop.Run(t.Context()))
	testutil.Close(t, "the bias", model.Bias.Value(), tensor.FromSlice([]float64{before - (1*1+3*3)/4.0}), 1e-6)
}
