package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

const (
	adapterWeightsFile = "adapter_model.safetensors"
	peftPrefix         = "base_model.model."
	// baseConfigFile is ours. It has the model's config as it was trained, which may not be its base's own.
	baseConfigFile = "base_config.json"
)

// SaveAdapter writes the adapters that [nn.AddLoRA] gave the model with that config, and the modules that
// train in full, as a folder that Python's peft loads. The base is the name of the model that they are for.
func SaveAdapter(model Model, folder string, lora nn.LoRAConfig, base string) error {
	return saveAdapter(model, folder, lora, base)
}

func saveAdapter(model described, folder string, lora nn.LoRAConfig, base string) error {
	tensors := make(map[string]*tensor.Tensor)
	for name, value := range nn.State(nn.Adapters(model)) {
		tensors[peftPrefix+storedName(model, name)] = value
	}
	for name, v := range nn.Named(model) {
		if lora.IsWhole(name) {
			tensors[peftPrefix+storedName(model, name)] = v.Value()
		}
	}
	if err := describeAdapter(model, folder, lora, base); err != nil {
		return err
	}
	return tensor.Save(tensors, filepath.Join(folder, adapterWeightsFile), pytorchFormat)
}

func describeAdapter(model described, folder string, lora nn.LoRAConfig, base string) error {
	return cmp.Or(
		atomicfile.WriteJSON(filepath.Join(folder, hub.AdapterFile), peftConfigOf(model, lora, base)),
		atomicfile.WriteJSON(filepath.Join(folder, baseConfigFile), model.Info().Config),
	)
}

// LoadAdapter gives the model the LoRA adapters in a folder, and puts it in evaluation mode.
func LoadAdapter(model Model, folder string) error {
	repo, err := hub.Open(filepath.Clean(folder) + string(filepath.Separator)) // which is no hub name
	if err != nil {
		return err
	}
	return loadAdapter(context.Background(), model, repo)
}

func loadAdapter(ctx context.Context, model described, repo hub.Repo) error {
	path, err := repo.File(ctx, hub.AdapterFile)
	if err != nil {
		return err
	}
	var fields Config
	if err := textfile.ReadJSON(path, &fields); err != nil {
		return err
	}
	lora, err := loraOf(fields, model)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	found, weightsPath, err := readAdapterWeights(ctx, repo)
	if err != nil {
		return err
	}
	stored, variables := make(nn.Snapshot), nn.Named(model)
	for name, t := range found {
		stored[variableName(model, name, variables)] = t
	}
	if err := settleOtherWeights(model, &lora, stored); err != nil {
		return fmt.Errorf("%s: %w", weightsPath, err)
	}
	if err := nn.AddLoRA(model, lora); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	nn.SetTraining(model, false)
	trained := make(map[string]*tensor.Variable)
	for _, v := range nn.Variables(model) {
		if v.Variable.Trainable() {
			trained[v.Name] = v.Variable
		}
	}
	for name := range nn.Named(model) {
		if trained[name] == nil { // the second name of a tied weight, or a frozen one in a checkpoint
			delete(stored, name)
		}
	}
	if err := nn.LoadFrom(trained, stored); err != nil {
		return fmt.Errorf("%s: %w", weightsPath, err)
	}
	return nil
}

// readAdapterWeights returns them under the names of our variables. A checkpoint has those in model.safetensors.
func readAdapterWeights(ctx context.Context, repo hub.Repo) (nn.Snapshot, string, error) {
	path, err := repo.FirstOf(ctx, adapterWeightsFile, weightsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, "", fmt.Errorf("%w; if it has adapter_model.bin, load that with peft and call save_pretrained", err)
	} else if err != nil {
		return nil, "", err
	}
	stored, _, err := tensor.Load(path)
	renamed := make(nn.Snapshot)
	for name, t := range stored {
		name = strings.NewReplacer(".base_layer.", ".", ".modules_to_save.", ".", "_vector.weight", "_vector").Replace(name)
		renamed[strings.TrimPrefix(name, peftPrefix)] = t
	}
	return renamed, path, err
}

// settleOtherWeights deals with those that peft stores unasked, such as an embedding. One that is
// not the model's own makes its module one that trains in full, so that it is saved again.
func settleOtherWeights(model nn.Module, lora *nn.LoRAConfig, stored nn.Snapshot) error {
	named, originals := nn.Named(model), nn.MergedStreams(model)
	for _, name := range stored.Names() {
		own, t := originals[name], stored[name]
		if named[name] == nil || lora.IsWhole(name) {
			continue
		}
		for other, v := range named {
			if own.Rows == nil && v == named[name] { // it is tied
				own = originals[other]
			}
		}
		if !slices.Equal(own.Shape, t.Shape()) {
			continue
		}
		differs, err := tensor.Item[bool](own.Tensor().NotEqual(t).Any())
		if err != nil {
			return err
		}
		if differs {
			lora.Whole = append(lora.Whole, name[:strings.LastIndex(name, ".")])
		}
	}
	return nil
}
