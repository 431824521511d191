package tests

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/internal/decoding"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

const familyData = "testdata/families"

func parityTokens(t *testing.T) (tokens []int32) {
	for _, b := range readFile(t, parityText) {
		tokens = append(tokens, int32(b))
	}
	return tokens
}

func TestFamilies(t *testing.T) {
	var goldens map[string]struct {
		Logits, Loss, Adapted []float64
		Greedy                []int32
		GradNorm              []float64 `json:"grad_norm"`
	}
	testutil.Must(t, json.Unmarshal(readFile(t, familyData, "golden.json"), &goldens))
	prompt := parityTokens(t)[:27]
	for family, golden := range goldens {
		t.Run(family, func(t *testing.T) {
			folder, saved := filepath.Join(familyData, family), filepath.Join(cmp.Or(os.Getenv("SCREE_TEST_SAVED"), t.TempDir()), family)
			testutil.Must(t, loadModel(t, folder, nil).Save(saved, pretrained.SaveOptions{}))
			for _, from := range []string{folder, saved} {
				model := loadModel(t, from, models.Config{"eos_token_id": nil})
				testutil.Close(t, "logits", logitsOf(model, prompt).Index(0, -1).Narrow(0, 0, 16), tensor.FromSlice(golden.Logits), 1e-5)
				if got := tokensAfter(t, model, prompt, generate.Sampling{MaxTokens: 40}); !slices.Equal(got, golden.Greedy) {
					t.Errorf("greedy text is %v, want %v", got, golden.Greedy)
				}
			}
			got := metrics(t, train(t, "model.from="+folder))
			checkSeries(t, "loss", got["loss"], golden.Loss, 2e-5)
			checkSeries(t, "grad_norm", got["grad_norm"], golden.GradNorm, 2e-5)
			checkSeries(t, "LoRA's loss", adaptedLosses(t, loadModel(t, folder, nil)), golden.Adapted, 2e-5)
		})
	}
}

// adaptedLosses packs the examples that transformers took one at a time.
func adaptedLosses(t *testing.T, model models.Model) (losses []float64) {
	var targets []string
	for name := range nn.Find[nn.Linear](model) {
		if name != "lm_head" {
			targets = append(targets, name)
		}
	}
	testutil.Must(t, nn.AddLoRA(model, nn.LoRAConfig{Rank: 3, Alpha: 6, Targets: targets}))
	for _, p := range nn.Params(nn.Adapters(model)) {
		testutil.Must(t, p.Set(tensor.Arange(p.Value().Size()).Cast(tensor.Float32).Sin().Mul(0.2).Reshape(p.Value().Shape()...)))
	}
	optimizer, text := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.003}), parityTokens(t)
	for step := range 20 {
		var batch []examples.Part
		for _, n := range []int{5, 41, 18} {
			batch = append(batch, window(text[7*step+n:][:n+1]))
		}
		loss := nextTokenScore(model, batch).Loss
		testutil.Must(t, optimizer.Minimize(loss))
		losses = append(losses, testutil.Values[float64](t, loss)[0])
	}
	return losses
}

func TestALongPromptIsFedAsAWhole(t *testing.T) {
	prompt := parityTokens(t)[:45] // its first chunk alone is within the original positions
	for _, family := range []string{"phi3", "llama"} {
		model := loadModel(t, filepath.Join(familyData, family), nil)
		cache := nn.NewCache(64)
		(*decoding.Cache)(cache).Expect(len(prompt))
		model.Forward(models.Inputs{IDs: tensor.FromSlice(prompt[:20], 1, 20), Cache: cache})
		testutil.Must(t, cache.Commit())
		last := model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(prompt[20:], 1, 25), Cache: cache}).Hidden).Index(0, 0).Index(0, -1)
		testutil.Must(t, cache.Commit(last))
		testutil.Close(t, family, last, logitsOf(model, prompt).Index(0, -1), 1e-5)
	}
}

func TestAWindowBoundsTheCache(t *testing.T) {
	model, cache := loadModel(t, filepath.Join(familyData, "mistral"), nil), nn.NewCache(1<<40) // no machine has room for that
	for range 30 {
		testutil.Must(t, cache.Commit(model.Forward(models.Inputs{IDs: tensor.FromSlice([]int32{3, 4, 5}, 1, 3), Cache: cache}).Hidden))
	}
}

func TestAFieldThatAFamilyCannotHonourIsNamed(t *testing.T) {
	for family, fields := range map[string]models.Config{
		"gemma3_text": {"use_bidirectional_attention": true}, "llama": {"partial_rotary_factor": 0.5}, "qwen3": {"layer_types": []string{"linear_attention"}},
		"phi3": {"rope_scaling": models.Config{"type": "longrope", "short_factor": []int{1}}}, "gemma2": {"hidden_activation": "cube"},
		"mistral": {"rope_parameters": models.Config{"sliding_attention": models.Config{"rope_type": "yarn"}}},
	} {
		var config models.Config
		testutil.Must(t, json.Unmarshal(readFile(t, familyData, family, "config.json"), &config))
		delete(config, "rope_parameters")
		folder := t.TempDir()
		writeJSON(t, folder, "config.json", config.With(fields))
		_, err := open(t, folder, nil)
		testutil.Fails(t, err, slices.Collect(maps.Keys(fields))...)
	}
}
