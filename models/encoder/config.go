package encoder

import (
	"cmp"
	"fmt"

	"github.com/scree-ml/scree/models"
)

// Config shapes an encoder. The fields with tags come from BERT's config.json, and a family sets the rest.
type Config struct {
	Width      int    `json:"hidden_size"`
	Inner      int    `json:"intermediate_size"`
	Layers     int    `json:"num_hidden_layers"`
	Heads      int    `json:"num_attention_heads"`
	Activation string `json:"hidden_act"`

	Eps              float64 `json:"layer_norm_eps"`
	InitRange        float64 `json:"initializer_range"`
	Dropout          float64 `json:"hidden_dropout_prob"` // of what is added to the residual stream
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`

	// These are for text. Types is 0 for a model that has no token types.
	Vocabulary int  `json:"vocab_size"`
	Positions  int  `json:"max_position_embeddings"`
	Types      int  `json:"type_vocab_size"`
	Padding    *int `json:"pad_token_id"`

	// PreNorm puts each norm before its sublayer, and one more after the last block.
	PreNorm bool `json:"-"`
}

// Base returns the shape of BERT-base, which most families take by default.
func Base() Config {
	return Config{Width: 768, Inner: 3072, Layers: 12, Heads: 12, Activation: "gelu", Eps: 1e-12, InitRange: 0.02}
}

// Read sets the fields that a config.json has, and checks them all. Aliases has a family's own names for some.
func (c *Config) Read(fields models.Config, aliases map[string]string) error {
	const maxSize, maxLayers = 1 << 24, 1 << 12
	renamed := fields.With(nil)
	name := func(field string) string { return cmp.Or(aliases[field], field) }
	for field, alias := range aliases {
		if delete(renamed, field); fields[alias] != nil {
			renamed[field] = fields[alias]
		}
	}
	if err := renamed.Decode(c); err != nil {
		return err
	}
	_, knownActivation := models.Activation(name("hidden_act"), c.Activation)
	conditions := []models.Condition{
		models.Between(name("hidden_size"), c.Width, 1, maxSize),
		models.Between(name("intermediate_size"), c.Inner, 1, maxSize),
		models.Between(name("num_hidden_layers"), c.Layers, 1, maxLayers),
		{Field: name("num_attention_heads"), Value: c.Heads, OK: c.Heads > 0 && c.Width%c.Heads == 0, Want: "a divisor of " + name("hidden_size")},
		knownActivation,
		models.Between(name("layer_norm_eps"), c.Eps, 0, maxSize),
		models.Between("initializer_range", c.InitRange, 0, maxSize),
		models.Between(name("hidden_dropout_prob"), c.Dropout, 0, 0.999),
		models.Between(name("attention_probs_dropout_prob"), c.AttentionDropout, 0, 0.999),
		models.Between("vocab_size", c.Vocabulary, 0, maxSize),
		models.Between("max_position_embeddings", c.Positions, 0, maxSize),
		models.Between("type_vocab_size", c.Types, 0, maxSize),
	}
	for _, usual := range [][2]string{{"position_embedding_type", "absolute"}, {"is_decoder", "false"}, {"add_cross_attention", "false"}, {"pruned_heads", "map[]"}} {
		value := fields[usual[0]]
		conditions = append(conditions, models.Condition{Field: usual[0], Value: value, OK: value == nil || fmt.Sprint(value) == usual[1], Want: "supported"})
	}
	return models.Check(conditions...)
}

// Fields returns the names that Read honours, and some more.
func Fields(aliases map[string]string, more ...string) []string {
	for field := range (models.Config{}).With(Config{}) {
		more = append(more, cmp.Or(aliases[field], field))
	}
	return more
}
