package tasks

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

// The lengths are on both sides of these models' windows, and of where their rotary positions change.
func TestASharedPromptChangesNoState(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(least, most int) (ids []int32) {
		for range least + rng.IntN(most-least+1) {
			ids = append(ids, 3+rng.Int32N(4))
		}
		return ids
	}
	for _, family := range []string{"llama", "phi3", "gemma2"} {
		model, err := pretrained.Open(t.Context(), "../../tests/testdata/families/"+family, pretrained.Options{Tokenizer: tokenizer.Bytes()})
		testutil.Must(t, err)
		var batch []examples.Example
		tokens := 0
		for size := 1; size < 24; size++ {
			prompt := random(1, size)
			var e examples.Example
			for range 2 + size%2 {
				e.Parts = append(e.Parts, examples.Part{IDs: slices.Concat(prompt, random(0, size))})
			}
			batch, tokens = append(batch, e), tokens+e.Len()
		}
		in, rows := layOut(batch, model.Info().MaskLimit)
		if used := int(slices.Max(slices.Concat(rows...))) + 1; used >= tokens {
			t.Errorf("%s takes %d rows for %d tokens", family, used, tokens)
		}
		hidden := model.Forward(in).Hidden
		for i, part := range examples.PartsOf(batch) {
			alone := model.Forward(models.Inputs{IDs: tensor.FromSlice(part.IDs, 1, part.Len())}).Hidden
			testutil.Close(t, family, hidden.IndexSelect(1, tensor.FromSlice(rows[i])), alone, 1e-5)
		}
	}
}
