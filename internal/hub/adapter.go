package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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

// Stamp describes the weight files that are on this machine by their sizes and times.
func (r Repo) Stamp(ctx context.Context) (string, error) {
	config, err := r.File(ctx, "config.json")
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(filepath.Dir(config))
	sum := sha256.New()
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(filepath.Dir(config), entry.Name())); err == nil && strings.Contains(entry.Name(), ".safetensors") {
			_, _ = fmt.Fprintln(sum, entry.Name(), info.Size(), info.ModTime().UnixNano()) // a hash cannot fail
		}
	}
	return fmt.Sprintf("%.12x", sum.Sum(nil)), err
}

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
