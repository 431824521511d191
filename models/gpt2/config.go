package gpt2

import (
	"fmt"

	"github.com/scree-ml/scree/models"
)

// Config holds the fields of config.json that shape the model.
type Config struct {
	Vocabulary int    `json:"vocab_size"`
	Positions  int    `json:"n_positions"`
	Width      int    `json:"n_embd"`
	Layers     int    `json:"n_layer"`
	Heads      int    `json:"n_head"`
	Inner      int    `json:"n_inner,omitempty"` // the width within an MLP; 0 means 4·Width
	Activation string `json:"activation_function"`

	Eps       float64 `json:"layer_norm_epsilon"`
	InitRange float64 `json:"initializer_range"`

	EmbeddingDropout float64 `json:"embd_pdrop"`
	AttentionDropout float64 `json:"attn_pdrop"`
	ResidualDropout  float64 `json:"resid_pdrop"`

	ScaleByWidth bool `json:"scale_attn_weights"`
	ScaleByLayer bool `json:"scale_attn_by_inverse_layer_idx"`
	Tied         bool `json:"tie_word_embeddings"`
}

// DefaultConfig returns the config of the smallest GPT-2, with 124M parameters.
func DefaultConfig() Config {
	return Config{
		Vocabulary: 50257, Positions: 1024, Width: 768, Layers: 12, Heads: 12, Activation: "gelu_new",
		Eps: 1e-5, InitRange: 0.02, EmbeddingDropout: 0.1, AttentionDropout: 0.1, ResidualDropout: 0.1,
		ScaleByWidth: true, Tied: true,
	}
}

func (c Config) check() error {
	const maxSize, maxLayers, maxDropout = 1 << 24, 1 << 12, 0.999
	_, knownActivation := models.Activation("activation_function", c.Activation)
	return models.Check(
		models.Between("vocab_size", c.Vocabulary, 1, maxSize),
		models.Between("n_positions", c.Positions, 1, maxSize),
		models.Between("n_embd", c.Width, 1, maxSize),
		models.Between("n_layer", c.Layers, 0, maxLayers),
		models.Condition{Field: "n_head", Value: c.Heads, OK: c.Heads > 0 && c.Width%c.Heads == 0, Want: fmt.Sprint("a divisor of n_embd, which is ", c.Width)},
		models.Between("n_inner", c.Inner, 0, maxSize),
		knownActivation,
		models.Between("layer_norm_epsilon", c.Eps, 0, maxSize),
		models.Between("initializer_range", c.InitRange, 0, maxSize),
		models.Between("embd_pdrop", c.EmbeddingDropout, 0, maxDropout),
		models.Between("attn_pdrop", c.AttentionDropout, 0, maxDropout),
		models.Between("resid_pdrop", c.ResidualDropout, 0, maxDropout),
	)
}
