package hub

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/scree-ml/scree/internal/host/textfile"
)

// AdapterFile marks a repo as a peft adapter.
const AdapterFile = "adapter_config.json"

// Base returns the name of the model that an adapter is for. A relative path is sought
// from the working directory, and then from the adapter's folder and its parents.
func (r Repo) Base(ctx context.Context) (string, error) {
	path, err := r.File(ctx, AdapterFile)
	if err != nil {
		return "", err
	}
	var config struct {
		Base     string `json:"base_model_name_or_path"`
		Revision string `json:"revision"`
	}
	if err := textfile.ReadJSON(path, &config); err != nil {
		return "", err
	}
	if config.Base == "" {
		return "", fmt.Errorf("%s names no base model in base_model_name_or_path", path)
	}
	if exists(config.Base) || filepath.IsAbs(config.Base) {
		return config.Base, nil
	}
	folder, err := filepath.Abs(r.folder)
	for ; r.folder != "" && err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if base := filepath.Join(folder, config.Base); exists(filepath.Join(base, "config.json")) {
			return base, nil
		}
	}
	if config.Revision != "" {
		return config.Base + "@" + config.Revision, err
	}
	return config.Base, err
}

// Portable returns a name by which the repo can be opened from any folder and, for
// a model on the hub, the commit that is in use.
func (r Repo) Portable() (name, commit string, err error) {
	if r.folder == "" {
		c := cacheOf(r.Name)
		return c.repo, c.commit(), nil
	}
	name, err = filepath.Abs(r.folder)
	return name, "", err
}

// Folder returns that of a repo that is not on the hub, or "".
func (r Repo) Folder() string { return r.folder }

// OpenFor opens a model or, if it is an adapter's folder that lacks the file, its base.
func OpenFor(ctx context.Context, name, file string) (Repo, error) {
	repo, err := Open(name)
	if err != nil || !repo.IsFolder() || exists(filepath.Join(repo.folder, file)) {
		return repo, err
	}
	if base, notAdapter := repo.Base(ctx); notAdapter == nil {
		return Open(base)
	}
	return repo, nil
}
