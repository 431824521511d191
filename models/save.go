package models

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

var pytorchFormat = map[string]string{"format": "pt"}

// Save writes config.json and the weights into a folder, which it makes if need be, for Load and
// for Python's transformers. LoRA adapters are merged into the weights that are written, a few rows
// at a time. A model that came with a generation_config.json keeps it.
func Save(model Model, folder string) error { return SaveWith(model, folder, SaveOptions{}) }

// SaveOptions are those of [SaveWith].
type SaveOptions struct {
	// DType, if not 0, is that of the weights that are written.
	DType tensor.DType
	// ShardBytes is the most in one file, unless one tensor has more; 0 means 5 GB.
	ShardBytes int
}

// SaveWith is [Save] with more options.
func SaveWith(model Model, folder string, options SaveOptions) error {
	return save(model, folder, options)
}

// A described module is a [Model] or a [Network].
type described interface{ Info() Info }

func save(model described, folder string, options SaveOptions) error {
	merged, streams := nn.MergedStreams(model), make(map[string]tensor.Stream)
	for name, s := range merged {
		if options.DType != 0 && s.DType.IsFloat() {
			merged[name] = s.Cast(options.DType)
		}
		streams[storedName(model, name)] = merged[name]
	}
	if err := saveConfig(model, folder, merged); err != nil {
		return err
	}
	shards, total := intoShards(streams, cmp.Or(options.ShardBytes, 5e9))
	if len(shards) == 1 {
		return tensor.SaveStreams(streams, filepath.Join(folder, weightsFile), pytorchFormat)
	}
	files := make(map[string]string)
	for i, shard := range shards {
		file := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, len(shards))
		if err := tensor.SaveStreams(shard, filepath.Join(folder, file), pytorchFormat); err != nil {
			return err
		}
		for name := range shard {
			files[name] = file
		}
	}
	if err := os.Remove(filepath.Join(folder, weightsFile)); err != nil && !errors.Is(err, fs.ErrNotExist) { // an older one would be preferred
		return err
	}
	return atomicfile.WriteJSON(filepath.Join(folder, indexFile), map[string]any{"metadata": map[string]int{"total_size": total}, "weight_map": files})
}

func intoShards(streams map[string]tensor.Stream, most int) (shards []map[string]tensor.Stream, total int) {
	shards, size := []map[string]tensor.Stream{{}}, 0
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		bytes := streams[name].Bytes()
		if size > 0 && size+bytes > most {
			shards, size = append(shards, make(map[string]tensor.Stream)), 0
		}
		shards[len(shards)-1][name], size, total = streams[name], size+bytes, total+bytes
	}
	return shards, total
}

// Describe writes into a folder all but the weights: a model's config or, if it has adapters, theirs, with
// the name of their base. Load can then read a folder in which [nn.Save] has put the variables that train.
func Describe(model Model, folder, base string) error { return describe(model, folder, base) }

func describe(model described, folder, base string) error {
	if lora, ok := nn.LoRAOf(model); ok {
		return describeAdapter(model, folder, lora, base)
	}
	return saveConfig(model, folder, nn.MergedStreams(model))
}

func saveConfig(model described, folder string, state map[string]tensor.Stream) error {
	config := maps.Clone(model.Info().Config)
	for _, stale := range []string{"_name_or_path", "transformers_version", generationFile} {
		delete(config, stale)
	}
	if variables := nn.Variables(model); len(variables) > 0 {
		d := state[variables[0].Name].DType.String()
		config["dtype"], config["torch_dtype"] = d, d // newer and older transformers
	}
	if family, err := familyOf(fmt.Sprint(config["model_type"])); err == nil && state[family.Head].Rows != nil && state[family.Embedding].Rows != nil {
		config["tie_word_embeddings"] = false // an adapter may have parted them
	}
	if generation := model.Info().Config.generation(); generation != nil {
		if err := atomicfile.WriteJSON(filepath.Join(folder, generationFile), generation); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(filepath.Join(folder, configFile), config)
}
