package gpt2

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/tensor"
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

var activations = map[string]func(*tensor.Tensor) *tensor.Tensor{
	"gelu_new": (*tensor.Tensor).GELUTanh, "gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh, "gelu_fast": (*tensor.Tensor).GELUTanh,
	"gelu": (*tensor.Tensor).GELU, "relu": (*tensor.Tensor).ReLU, "tanh": (*tensor.Tensor).Tanh,
	"silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU,
}

func (c Config) check() error {
	const maxSize, maxLayers = 1 << 24, 1 << 12
	size := func(n int) bool { return n >= 1 && n <= maxSize }
	probability := func(p float64) bool { return p >= 0 && p < 1 }
	aSize, aProbability := fmt.Sprint("between 1 and ", maxSize), "at least 0 and less than 1"
	for _, rule := range []struct {
		field string
		value any
		ok    bool
		want  string
	}{
		{"vocab_size", c.Vocabulary, size(c.Vocabulary), aSize},
		{"n_positions", c.Positions, size(c.Positions), aSize},
		{"n_embd", c.Width, size(c.Width), aSize},
		{"n_layer", c.Layers, c.Layers >= 0 && c.Layers <= maxLayers, fmt.Sprint("between 0 and ", maxLayers)},
		{"n_head", c.Heads, c.Heads > 0 && c.Width%c.Heads == 0, fmt.Sprint("a divisor of n_embd, which is ", c.Width)},
		{"n_inner", c.Inner, c.Inner == 0 || size(c.Inner), aSize},
		{"activation_function", c.Activation, activations[c.Activation] != nil, fmt.Sprint("one of ", slices.Sorted(maps.Keys(activations)))},
		{"layer_norm_epsilon", c.Eps, c.Eps >= 0 && c.Eps < math.Inf(1), "finite and not negative"},
		{"initializer_range", c.InitRange, c.InitRange >= 0 && c.InitRange < math.Inf(1), "finite and not negative"},
		{"embd_pdrop", c.EmbeddingDropout, probability(c.EmbeddingDropout), aProbability},
		{"attn_pdrop", c.AttentionDropout, probability(c.AttentionDropout), aProbability},
		{"resid_pdrop", c.ResidualDropout, probability(c.ResidualDropout), aProbability},
	} {
		if !rule.ok {
			return &models.FieldError{Field: rule.field, Reason: fmt.Sprintf("%v is not %s", rule.value, rule.want)}
		}
	}
	return nil
}
