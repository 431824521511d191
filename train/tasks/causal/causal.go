// Package causal registers the task "causal-lm": predicting each next token of
// documents, or of the completions of pairs.
package causal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
)

type config struct {
	Sample sampleConfig `yaml:"sample"`
}

func init() {
	train.Register(train.Task[config, data.Sequence]{
		Name: "causal-lm", Defaults: config{sampleConfig{Temperature: 0.7, TopK: 40}}, Prepare: prepare,
	})
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[data.Sequence], error) {
	if setup.SeqLen == 0 {
		return nil, &train.KeyError{Key: "data.seq_len", Err: errors.New("this key is required")}
	}
	if err := c.Sample.check(); err != nil {
		return nil, err
	}
	m, err := loadOrMake(ctx, setup)
	if err != nil {
		return nil, err
	}
	if err := m.CheckLength(setup.SeqLen); err != nil {
		return nil, &train.KeyError{Key: "data.seq_len", Err: err}
	}
	if _, err := m.Tokenizer.Encode(c.Sample.Prompt); err != nil {
		return nil, &train.KeyError{Key: "sample.prompt", Err: err}
	}

	loss := train.NextTokenLoss(m.Model)
	return &train.Job[data.Sequence]{
		Model: m.Model,
		Read: func(ctx context.Context, files *data.Files) (*train.Examples[data.Sequence], error) {
			return m.Read(ctx, files, setup.SeqLen)
		},
		Score: func(batch []data.Sequence) (s train.Score) {
			s.Loss, s.Count = loss(batch)
			return s
		},
		Save: func(folder string) error {
			if err := models.Save(m.Model, folder); err != nil {
				return err
			}
			return m.Tokenizer.Save(folder)
		},
		SaveAdapter: func(folder string, lora nn.LoRAConfig) error {
			return models.SaveAdapter(m.Model, folder, lora, setup.From)
		},
		Identity: identity(m.Info().Config, setup.SeqLen),
		Sample:   c.Sample.sampler(m, setup),
	}, nil
}

func identity(fields models.Config, length int) map[string]string {
	identity := map[string]string{"data.seq_len": fmt.Sprint(length)}
	for field, value := range fields {
		encoded, _ := json.Marshal(value) // the model's config has been encoded before
		identity["model.config."+field] = string(encoded)
	}
	delete(identity, "model.config.generation_config.json") // training does not depend on it
	return identity
}
