package tasks

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

// The lengths are on both sides of these models' windows, and of where their rotary positions change.
func TestSharedBeginningsChangeNoLossOrGradient(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(least, most int) (ids []int32) {
		for range least + rng.IntN(most-least+1) {
			ids = append(ids, 3+rng.Int32N(2))
		}
		return ids
	}
	for _, family := range []string{"families/llama", "families/phi3", "families/gemma2", "families/mistral", "parity/model"} {
		model, err := pretrained.Open(t.Context(), "../../tests/testdata/"+family, pretrained.Options{Tokenizer: tokenizer.Bytes(), Trainable: true})
		testutil.Must(t, err)
		var batch []examples.Example
		var alone []*tensor.Tensor
		system, tokens := random(9, 9), 0
		for size := 1; size < 15; size++ {
			var e examples.Example
			prompt := slices.Concat(system, random(1, size))
			for range 2 {
				answer := random(1, size)
				p := examples.Part{IDs: slices.Concat(prompt, answer), Scored: append(make([]bool, len(prompt)), slices.Repeat([]bool{true}, len(answer))...)}
				logits := model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(p.IDs[:p.Len()], 1, p.Len())}).Hidden)
				losses := logits.Index(0, 0).CrossEntropy(tensor.FromSlice(p.IDs[1:]), nn.Ignore)
				e.Parts, alone = append(e.Parts, p), append(alone, losses.Narrow(0, len(prompt)-1, len(answer)).Sum().Neg())
			}
			batch, tokens = append(batch, e), tokens+e.Len()
		}
		if used := model.Pack(examples.PartsOf(batch)).IDs.Size(); used > tokens*9/10 {
			t.Errorf("%s computes %d of %d tokens", family, used, tokens)
		}
		got, want := LogProbabilities(model, batch)().Reshape(-1), tensor.Stack(0, alone...)
		weight := nn.Params(model)[0].Value()
		testutil.Close(t, family+"'s gradient", autograd.Grad(got.Sum(), weight)[0].Square().Sum(), autograd.Grad(want.Sum(), weight)[0].Square().Sum(), 1e-5)
		testutil.Close(t, family, got, want, 1e-5)
	}
}
