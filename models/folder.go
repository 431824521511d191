package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

const configFile = "config.json"

// Load reads a model from a Hugging Face folder, a run's output folder or a hub
// name, which is downloaded once into the cache that Python's libraries use.
// The overrides, which may be nil, replace fields of its config.json. The model
// is in Float32 and in evaluation mode.
func Load(ctx context.Context, name string, overrides Config) (model Model, err error) {
	repo, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	path, err := repo.File(ctx, configFile)
	if err != nil {
		return nil, err
	}
	var stored Config
	if err := textfile.ReadJSON(path, &stored); err != nil {
		return nil, err
	}
	modelType, _ := cmp.Or(stored["model_type"], overrides["model_type"]).(string)
	family, err := familyOf(modelType)
	if err != nil {
		return nil, fmt.Errorf("%s: model_type: %w", path, err)
	}
	config, err := family.override(stored, overrides)
	if err != nil {
		return nil, err
	}
	if err := addGenerationConfig(ctx, repo, config, overrides); err != nil {
		return nil, err
	}
	model, err = family.build(config) // before the weights, so that a bad config costs no download
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	weights, err := openWeights(ctx, repo, family)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, weights.close()) }()
	if _, separate := nn.State(model)[family.Head]; !separate {
		separate, err = weights.tie(family)
		if separate && overrides["tie_word_embeddings"] == nil {
			config["tie_word_embeddings"] = false
			model, err = family.build(config)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := nn.LoadFrom(model, weights); err != nil {
		return nil, fmt.Errorf("%s does not fit its config: %w", weights.path, err)
	}
	nn.SetTraining(model, false)
	return model, nil
}

// Save writes config.json and model.safetensors into a folder, which it makes if
// need be, for Load and for Python's transformers. LoRA adapters are merged into
// the weights that are written. A model that came with a generation_config.json keeps it.
func Save(model Model, folder string) error {
	config := maps.Clone(model.Info().Config)
	for _, stale := range []string{"_name_or_path", "transformers_version", generationFile} {
		delete(config, stale)
	}
	if params := nn.Params(model); len(params) > 0 {
		d := params[0].Value().DType().String()
		config["dtype"], config["torch_dtype"] = d, d // newer and older transformers
	}
	err := saveFolder(folder, configFile, config, weightsFile, nn.MergedState(model))
	if generation := model.Info().Config.generation(); generation != nil && err == nil {
		err = writeJSON(filepath.Join(folder, generationFile), generation)
	}
	return err
}

func saveFolder(folder, configName string, config any, tensorsName string, tensors map[string]*tensor.Tensor) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	if err := tensor.Save(tensors, filepath.Join(folder, tensorsName), map[string]string{"format": "pt"}); err != nil {
		return err
	}
	return writeJSON(filepath.Join(folder, configName), config)
}

func writeJSON(path string, v any) error {
	encoded, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return atomicfile.WriteBytes(path, append(encoded, '\n'))
}
