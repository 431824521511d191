// Package language holds what the tasks and commands of causal language models share.
package language

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
)

// A Model is a language model with its tokenizer.
type Model struct {
	models.Model
	Tokenizer *data.Tokenizer
	Reading

	base      string // the name of the model that its adapters are for
	stamp     string // of its files
	saving    models.SaveOptions
	newTokens bool // a chat template has added some
}

// Reading says how rows become examples. It is saved with a model, whose commands then read rows as its training did.
type Reading struct {
	Task     string            `json:"task"`
	AsChat   bool              `json:"as_chat,omitempty"`
	Columns  map[string]string `json:"columns,omitempty"`
	Length   int               `json:"-"`
	Overlong string            `json:"-"`
}

const readingFile = "task.json"

// LoadReading returns that which a model's folder has, or the zero one.
func LoadReading(ctx context.Context, name string) (r Reading, err error) {
	if info, err := os.Stat(name); err != nil || !info.IsDir() { // a model on the hub was not saved by a run
		return r, nil
	}
	repo, err := hub.Open(name)
	if err != nil {
		return r, err
	}
	path, err := repo.Extra(ctx, readingFile)
	if path == "" || err != nil {
		return r, err
	}
	err = textfile.ReadJSON(path, &r)
	return r, err
}

// CheckLength refuses a sequence length that the model cannot take.
func (m *Model) CheckLength() error {
	if positions := m.Info().Positions; m.Length < 1 || m.Length > positions {
		return fmt.Errorf("%d is not between 1 and the model's %d positions", m.Length, positions)
	}
	return nil
}

// Generator returns the model as one that writes text.
func (m *Model) Generator() *textgen.Generator { return textgen.New(m.Model, m.Tokenizer.Tokenizer) }

// NewJob returns a job that lacks only its examples and their score.
func NewJob[E any](m *Model) *train.Job[E] {
	job := &train.Job[E]{
		Model: m.Model, Identity: m.identity(), BaseStamp: m.stamp,
		Save: func(folder string) error { return m.finish(folder, models.SaveWith(m.Model, folder, m.saving)) },
		SaveAdapter: func(folder string, lora nn.LoRAConfig) error {
			return m.finish(folder, models.SaveAdapter(m.Model, folder, lora, m.base))
		},
		Describe: func(folder string) error { return m.finish(folder, models.Describe(m.Model, folder, m.base)) },
	}
	if m.newTokens {
		job.Whole = m.tokenModules()
	}
	return job
}

// finish adds what every folder of a model has, unless writing it has failed.
func (m *Model) finish(folder string, err error) error {
	if err != nil {
		return err
	}
	if m.Task != "causal-lm" || m.AsChat || len(m.Columns) > 0 {
		encoded, _ := json.Marshal(m.Reading) // plain values cannot fail
		err = atomicfile.WriteBytes(filepath.Join(folder, readingFile), append(encoded, '\n'))
	}
	return cmp.Or(err, m.Tokenizer.Save(folder))
}

// tokenModules returns the last names of the embedding and the head.
func (m *Model) tokenModules() (modules []string) {
	for name, v := range nn.Named(m.Model) {
		if path := strings.Split(name, "."); v.Value().Rank() >= 2 && v.Value().Dim(0) == m.Info().Vocabulary && !strings.ContainsAny(name, "0123456789") {
			modules = append(modules, path[len(path)-2])
		}
	}
	return slices.Sorted(slices.Values(modules))
}

func (m *Model) identity() map[string]string {
	identity := map[string]string{"data.seq_len": fmt.Sprint(m.Length)}
	for field, value := range m.Info().Config {
		encoded, _ := json.Marshal(value) // the model's config has been encoded before
		identity["model.config."+field] = string(encoded)
	}
	delete(identity, "model.config.generation_config.json") // training does not depend on it
	return identity
}
