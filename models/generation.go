package models

import (
	"context"
	"maps"

	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
)

// A loaded model's Config carries its generation_config.json under the file's name,
// so that a family need know nothing of it.
const generationFile = "generation_config.json"

// addGenerationConfig lets token ids that the user has overridden win in that file too.
func addGenerationConfig(ctx context.Context, repo hub.Repo, config, overrides Config) error {
	path, err := repo.Extra(ctx, generationFile)
	if path == "" || err != nil {
		return err
	}
	var generation map[string]any
	if err := textfile.ReadJSON(path, &generation); err != nil || generation == nil {
		return err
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

// endTokens returns those at which generation stops.
func (c Config) endTokens() []int32 {
	return append(c.Tokens("eos_token_id"), c.generation().Tokens("eos_token_id")...)
}
