package tests

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

func addFile(f *testing.F, path string) {
	content, err := os.ReadFile(path)
	testutil.Must(f, err)
	for _, mutant := range testutil.Mutants(string(content)) {
		f.Add(mutant)
	}
}

// Whatever a config.json holds, it is refused or gives a model whose logits have the width of its vocabulary.
func FuzzModelConfig(f *testing.F) {
	addFile(f, parityModel+"/config.json")
	addFile(f, llamaModel+"/config.json")
	f.Fuzz(func(t *testing.T, content string) {
		folder := filepath.Dir(testutil.WriteFile(t, t.TempDir(), "config.json", content))
		config, _, err := pretrained.Inspect(t.Context(), folder, nil)
		if err != nil {
			testutil.Fails(t, err, "config.json")
			return
		}
		family, err := models.FamilyOf(config)
		testutil.Must(t, err)
		if model, err := family.Build(config, models.LanguageModel); err == nil && logitsOf(model, []int32{0}).Dim(1) != model.Info().Vocabulary {
			t.Errorf("the logits are %v", logitsOf(model, []int32{0}).Shape())
		}
	})
}

// Whatever an adapter_config.json holds, it is refused or gives adapters that run.
func FuzzAdapterConfig(f *testing.F) {
	addFile(f, llamaData+"adapter/adapter_config.json")
	f.Fuzz(func(t *testing.T, content string) {
		folder, model := t.TempDir(), loadModel(t, llamaModel, nil)
		testutil.Must(t, os.CopyFS(folder, os.DirFS(llamaData+"adapter")))
		testutil.WriteFile(t, folder, "adapter_config.json", content)
		if model.LoadAdapter(t.Context(), folder) == nil {
			testutil.Must(t, tensor.Eval(logitsOf(model, []int32{1})))
		}
	})
}

// Whatever an optimizer's file says of itself, it is refused or training goes on.
func FuzzOptimizerState(f *testing.F) {
	for _, mutant := range testutil.Mutants(`{"steps": "3", "param_steps": "3 1", "params": "weight [1 2]\nbias [1]"}`) {
		f.Add(mutant, "0.exp_avg")
	}
	f.Fuzz(func(t *testing.T, encoded, key string) {
		var metadata map[string]string
		path, layer := filepath.Join(t.TempDir(), "state"), nn.NewLinear(2, 1)
		if json.Unmarshal([]byte(encoded), &metadata) != nil || tensor.Save(weights{key: tensor.Zeros(1, 2)}, path, metadata) != nil {
			return
		}
		if o := optim.NewAdam(nn.Params(layer), optim.AdamConfig{LR: 1}); o.Load(path) == nil {
			_ = tensor.Catch(func() { testutil.Must(t, o.Minimize(layer.Forward(tensor.Ones(2)).Sum())) }) // state of another shape is a misuse
		}
	})
}

// Whatever the equation, it is refused as a misuse or can be evaluated.
func FuzzEinsum(f *testing.F) {
	for _, mutant := range testutil.Mutants("...ij, jk -> ...ki") {
		f.Add(mutant)
	}
	f.Fuzz(func(t *testing.T, equation string) {
		_ = tensor.Catch(func() {
			testutil.Must(t, tensor.Eval(tensor.Einsum(equation, tensor.Ones(2, 2, 2), tensor.Ones(2, 2))))
		})
	})
}
