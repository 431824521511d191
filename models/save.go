package models

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

var pytorchFormat = map[string]string{"format": "pt"}

// Save writes config.json and model.safetensors into a folder, which it makes if
// need be, for Load and for Python's transformers. LoRA adapters are merged into
// the weights that are written. A model that came with a generation_config.json keeps it.
func Save(model Model, folder string) error {
	state := nn.MergedState(model)
	if err := saveConfig(model, folder, state); err != nil {
		return err
	}
	return tensor.Save(state, filepath.Join(folder, weightsFile), pytorchFormat)
}

// Describe writes into a folder all but the weights: a model's config or, if it has adapters, theirs, with
// the name of their base. Load can then read a folder in which [nn.Save] has put the variables that train.
func Describe(model Model, folder, base string) error {
	if lora, ok := nn.LoRAOf(model); ok {
		return describeAdapter(model, folder, lora, base)
	}
	return saveConfig(model, folder, nn.State(model))
}

func saveConfig(model Model, folder string, state map[string]*tensor.Tensor) error {
	config := maps.Clone(model.Info().Config)
	for _, stale := range []string{"_name_or_path", "transformers_version", generationFile} {
		delete(config, stale)
	}
	if params := nn.Params(model); len(params) > 0 {
		d := params[0].Value().DType().String()
		config["dtype"], config["torch_dtype"] = d, d // newer and older transformers
	}
	if family, err := familyOf(fmt.Sprint(config["model_type"])); err == nil && state[family.Head] != nil && state[family.Embedding] != nil {
		config["tie_word_embeddings"] = false // an adapter may have parted them
	}
	if generation := model.Info().Config.generation(); generation != nil {
		if err := writeJSON(filepath.Join(folder, generationFile), generation); err != nil {
			return err
		}
	}
	return writeJSON(filepath.Join(folder, configFile), config)
}

// writeJSON makes the file's folder if need be.
func writeJSON(path string, v any) error {
	encoded, err := json.MarshalIndent(v, "", "  ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.WriteBytes(path, append(encoded, '\n'))
}
