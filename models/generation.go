package models

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
)

// A loaded model's Config carries its generation_config.json under the file's name,
// so that a family need know nothing of it.
const generationFile = "generation_config.json"

// addGenerationConfig lets token ids that the user has overridden win in that file too.
func addGenerationConfig(ctx context.Context, repo hub.Repo, config, overrides Config) error {
	generation := map[string]any(config.generation()) // which an adapter's config has brought
	if generation == nil {
		path, err := repo.Extra(ctx, generationFile)
		if path == "" || err != nil {
			return err
		}
		if err := textfile.ReadJSON(path, &generation); err != nil || generation == nil {
			return err
		}
	}
	for _, field := range []string{"bos_token_id", "eos_token_id", "pad_token_id"} {
		if value, ok := overrides[field]; ok {
			generation[field] = value
		}
	}
	config[generationFile] = generation
	return nil
}

// generation returns the fields of generation_config.json, or nil.
func (c Config) generation() Config {
	fields, _ := c[generationFile].(map[string]any)
	return maps.Clone(fields)
}

// EndTokens returns those at which generation stops: the eos_token_id of the config and of the generation config.
func (c Config) EndTokens() []int32 {
	return append(c.Tokens("eos_token_id"), c.generation().Tokens("eos_token_id")...)
}

// DefaultSampling returns fallback, changed as the model's generation_config.json says.
func DefaultSampling(model Model, fallback Sampling) Sampling {
	s, fields := fallback, model.Info().Config.generation()
	if sampled, said := fields["do_sample"].(bool); sampled {
		s.Temperature, s.TopK = 1, 50 // as in transformers
	} else if said {
		fields["temperature"] = 0
	} else if s.Temperature == 0 {
		delete(fields, "temperature")
	}
	for field, into := range map[string]any{
		"max_new_tokens": &s.MaxTokens, "temperature": &s.Temperature, "top_k": &s.TopK, "top_p": &s.TopP, "min_p": &s.MinP,
		"repetition_penalty": &s.RepetitionPenalty,
	} {
		encoded, _ := json.Marshal(fields[field]) // it was decoded from JSON
		_ = json.Unmarshal(encoded, into)         // null, or a value of another type, changes nothing
	}
	return s
}
