package hub

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/scree-ml/scree/internal/textfile"
)

// AdapterFile marks a repo as a peft adapter.
const AdapterFile = "adapter_config.json"

// Base returns the name of the model that an adapter is for. A relative path is sought
// from the working directory, and then from the adapter's folder and those above it.
func (r Repo) Base(ctx context.Context) (string, error) {
	path, err := r.File(ctx, AdapterFile)
	if err != nil {
		return "", err
	}
	var config struct {
		Base string `json:"base_model_name_or_path"`
	}
	if err := textfile.ReadJSON(path, &config); err != nil {
		return "", err
	}
	if config.Base == "" {
		return "", fmt.Errorf("%s names no base model in base_model_name_or_path", path)
	}
	if r.folder == "" || exists(config.Base) || filepath.IsAbs(config.Base) {
		return config.Base, nil
	}
	folder, err := filepath.Abs(r.folder)
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if base := filepath.Join(folder, config.Base); exists(filepath.Join(base, "config.json")) {
			return base, nil
		}
	}
	return config.Base, err
}

// Portable returns a name by which the repo can be opened from any folder.
func (r Repo) Portable() (string, error) {
	if r.folder == "" {
		return r.Name, nil
	}
	return filepath.Abs(r.folder)
}
