package train_test

import (
	"testing"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks/causal"
)

func TestAccumulationCountsScoredTokens(t *testing.T) {
	const no = false
	parts := data.Slice[examples.Part]{
		{IDs: []int32{1, 2, 3, 4}, Scored: []bool{no, true, true, true}}, {IDs: []int32{4, 0, 1, 2}, Scored: []bool{no, no, no, true}},
		{IDs: []int32{3, 3, 3, 3}, Scored: []bool{no, no, no, no}}, {IDs: []int32{2, 1, 0, 4}, Scored: []bool{no, true, no, true}},
	}
	run := func(passes int) *tensor.Tensor {
		tensor.Seed(1)
		model, err := models.New("gpt2", models.Config{
			"vocab_size": 5, "n_embd": 8, "n_head": 2, "n_layer": 1, "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0,
		}, models.LanguageModel)
		testutil.Must(t, err)
		loader := data.Loader[examples.Part]{Dataset: parts, BatchSize: len(parts) / passes}
		var series []float64
		loop := train.Loop[[]examples.Part]{
			Model: model, Score: func(batch []examples.Part) train.Score { return causal.Score(model, examples.Pack(batch)) },
			Optimizer: optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 0.02}),
			Batches:   loader.Forever(), Steps: 10, GradAccum: passes,
			OnStep: func(m train.Metrics) error {
				series = append(series, m.Loss, m.GradNorm, float64(m.Count))
				return nil
			},
		}
		loop.Optimizer.ClipNorm = 1
		testutil.Must(t, loop.Run(t.Context()))
		return tensor.FromSlice(series)
	}
	testutil.Close(t, "losses, norms and counts", run(4), run(1), 1e-6)
}

func TestLoopsDoNotDisturbEachOther(t *testing.T) {
	// run makes four steps, in one go or by resuming after two, and calls meanwhile after each.
	run := func(resume bool, meanwhile func()) *tensor.Tensor {
		checkpoints, losses := &train.Checkpoints{Folder: t.TempDir()}, []float64(nil)
		for _, steps := range []int{2, 4} {
			if !resume && steps == 2 {
				continue
			}
			tensor.Seed(1)
			model := nn.Sequential{nn.NewLinear(8, 8), nn.NewDropout(0.5), nn.NewTransformerEncoderLayer(nn.TransformerConfig{Width: 8, Heads: 2, FeedForward: 8})}
			loop := train.Loop[[]int]{
				Model: model, Optimizer: optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 0.1}),
				Loss:    func([]int) (*tensor.Tensor, int) { return model.Forward(tensor.Eye(8).Unsqueeze(0)).Exp().Mean(), 1 },
				Batches: (&data.Loader[int]{Dataset: data.Slice[int]{0}, BatchSize: 1}).Forever(), Steps: steps, Checkpoints: checkpoints,
				OnStep: func(m train.Metrics) error {
					losses = append(losses, m.Loss)
					meanwhile()
					return nil
				},
			}
			_, err := loop.Resume()
			testutil.Must(t, err)
			testutil.Must(t, loop.Run(t.Context()))
		}
		return tensor.FromSlice(losses)
	}
	alone := run(false, func() {})
	testutil.Close(t, "beside other loops, and resumed", run(true, func() {
		testutil.Close(t, "within another loop", run(false, func() {}), alone, 0)
		tensor.SharedRNG().Uniform(1)
	}), alone, 0)
}
