package preference

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/gemma"
	_ "github.com/scree-ml/scree/models/llama"
	_ "github.com/scree-ml/scree/models/phi"
	"github.com/scree-ml/scree/tensor"
)

// The lengths lie on both sides of these models' windows, and of where their rotary positions change.
func TestASharedPromptChangesNoState(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(least, most int) (ids []int32) {
		for range least + rng.IntN(most-least+1) {
			ids = append(ids, 3+rng.Int32N(4))
		}
		return ids
	}
	for _, family := range []string{"llama", "phi3", "gemma2"} {
		model, err := models.Load(t.Context(), "../../../tests/testdata/families/"+family, nil)
		testutil.Must(t, err)
		var sequences []data.Sequence
		tokens := 0
		for size := 1; size < 24; size++ {
			prompt := random(1, size)
			for range 2 {
				sequences = append(sequences, whole(slices.Concat(prompt, random(0, size))))
				tokens += len(sequences[len(sequences)-1].Inputs)
			}
		}
		hidden, rows := hiddenOf(model, sequences)
		if used := int(slices.Max(slices.Concat(rows...))) + 1; used >= tokens {
			t.Errorf("%s takes %d rows for %d tokens", family, used, tokens)
		}
		for i, s := range sequences {
			alone := model.Hidden(tensor.FromSlice(s.Inputs, 1, len(s.Inputs)), nil)
			testutil.Close(t, family, hidden.IndexSelect(1, tensor.FromSlice(rows[i])), alone, 1e-5)
		}
	}
}
