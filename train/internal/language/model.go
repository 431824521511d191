// Package language holds what the tasks and commands of causal language models share.
package language

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/origin"
	"github.com/scree-ml/scree/train/internal/reading"
)

// A Model is a language model with its tokenizer.
type Model struct {
	models.Model
	Tokenizer *data.Tokenizer
	reading.Settings

	base      string // the name of the model that its adapters are for
	stamp     string // of its files
	saving    models.SaveOptions
	newTokens bool // a chat template has added some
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
		Model: m.Model, Identity: origin.Identity(m.Info().Config, m.Length), BaseStamp: m.stamp,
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
	return cmp.Or(m.Save(folder), m.Tokenizer.Save(folder))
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
