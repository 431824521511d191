package run

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/host/atomicfile"
	"github.com/scree-ml/scree/internal/host/hub"
	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

var saveDTypes = map[string]tensor.DType{"f32": tensor.Float32, "bf16": tensor.BFloat16, "f16": tensor.Float16}

// save writes the model and, if there are any, its adapters. It returns the folder that stands for the run.
func (j *job) save() (written string, err error) {
	cpu.ReleaseMemory()
	modelPath, adapterPath := j.output.path(modelFolder), j.output.path(adapterFolder)
	write := func(path string, fill func(folder string) error) error {
		return atomicfile.WriteFolder(path, func(folder string) error { return j.withReading(folder, fill) })
	}
	if j.model == nil {
		return modelPath, write(modelPath, func(folder string) error { return nn.Save(j.module, filepath.Join(folder, "model.safetensors")) })
	}
	if _, adapted := nn.LoRAOf(j.model); adapted {
		if err := write(adapterPath, j.model.SaveAdapter); err != nil {
			return "", err
		}
	}
	if !j.Model.SaveMerged {
		if err := atomicfile.RemoveFolder(modelPath); !errors.Is(err, fs.ErrNotExist) { // one from before a resume would be stale
			return adapterPath, err
		}
		return adapterPath, nil
	}
	return modelPath, write(modelPath, func(folder string) error {
		return j.model.Save(folder, pretrained.SaveOptions{DType: saveDTypes[j.Model.SaveDType]})
	})
}

// A reading is saved with a model, so that eval and predict read rows as its training did.
type reading struct {
	Task    string            `json:"task"`
	AsChat  bool              `json:"as_chat,omitempty"`
	Columns map[string]string `json:"columns,omitempty"`
}

const readingFile = "task.json"

// withReading fills a model's folder, and adds the run's reading unless that is the default.
func (j *job) withReading(folder string, fill func(folder string) error) error {
	if err := fill(folder); err != nil || j.Task == "causal-lm" && !j.Data.AsChat && len(j.Data.Columns) == 0 {
		return err
	}
	return atomicfile.WriteJSON(filepath.Join(folder, readingFile), reading{j.Task, j.Data.AsChat, j.Data.Columns})
}

// readingOf returns the one in a model's folder, or the zero one.
func readingOf(ctx context.Context, name string) (r reading, err error) {
	repo, err := hub.Open(name)
	if err != nil || !repo.IsFolder() { // a model on the hub was not saved by a run
		return r, err
	}
	path, err := repo.Extra(ctx, readingFile)
	if path == "" || err != nil {
		return r, err
	}
	err = textfile.ReadJSON(path, &r)
	return r, err
}
