package llama

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Config holds the fields of config.json that shape the model.
type Config struct {
	Vocabulary int    `json:"vocab_size"`
	Positions  int    `json:"max_position_embeddings"`
	Width      int    `json:"hidden_size"`
	Inner      int    `json:"intermediate_size"`
	Layers     int    `json:"num_hidden_layers"`
	Heads      int    `json:"num_attention_heads"`
	KVHeads    int    `json:"num_key_value_heads"` // 0 means Heads
	HeadWidth  int    `json:"head_dim"`            // 0 means Width/Heads
	Activation string `json:"hidden_act"`

	Eps              float64 `json:"rms_norm_eps"`
	InitRange        float64 `json:"initializer_range"`
	AttentionDropout float64 `json:"attention_dropout"`
	RotaryBase       float64 `json:"rope_theta"`
	// Scaling, if not nil, stretches the rotary positions.
	Scaling *Scaling `json:"rope_scaling"`

	AttentionBias bool `json:"attention_bias"`
	MLPBias       bool `json:"mlp_bias"`
	Tied          bool `json:"tie_word_embeddings"`
	Padding       *int `json:"pad_token_id"`
}

// Scaling slows the rotary frequencies by Factor: all of them if Type is "linear",
// and for "llama3" those too slow to turn HighFactor times in OriginalPositions.
type Scaling struct {
	Type              string  `json:"rope_type"`
	Factor            float64 `json:"factor"`
	LowFactor         float64 `json:"low_freq_factor,omitempty"`
	HighFactor        float64 `json:"high_freq_factor,omitempty"`
	OriginalPositions int     `json:"original_max_position_embeddings,omitempty"`
}

// DefaultConfig returns what transformers assumes for fields that are left out,
// which is the shape of Llama 7B.
func DefaultConfig() Config {
	return Config{
		Vocabulary: 32000, Positions: 2048, Width: 4096, Inner: 11008, Layers: 32, Heads: 32,
		Activation: "silu", Eps: 1e-6, InitRange: 0.02, RotaryBase: 10000,
	}
}

// resolve fills in the fields that follow from others, and checks them all.
func (c *Config) resolve() error {
	const maxSize, maxLayers = 1 << 24, 1 << 12
	c.KVHeads, c.HeadWidth = cmp.Or(c.KVHeads, c.Heads), cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	_, knownActivation := models.Activation("hidden_act", c.Activation)
	s := cmp.Or(c.Scaling, &Scaling{Type: "linear", Factor: 1})
	knownScaling := s.Type == "linear" || s.Type == "llama3" && s.HighFactor > s.LowFactor && s.OriginalPositions > 0
	return models.Check(
		models.Between("vocab_size", c.Vocabulary, 1, maxSize),
		models.Between("max_position_embeddings", c.Positions, 1, maxSize),
		models.Between("hidden_size", c.Width, 1, maxSize),
		models.Between("intermediate_size", c.Inner, 1, maxSize),
		models.Between("num_hidden_layers", c.Layers, 0, maxLayers),
		models.Between("num_attention_heads", c.Heads, 1, maxLayers),
		models.Condition{Field: "num_key_value_heads", Value: c.KVHeads, OK: c.KVHeads > 0 && c.Heads%c.KVHeads == 0, Want: "a divisor of num_attention_heads"},
		models.Between("head_dim", c.HeadWidth, 2, maxLayers),
		models.Condition{Field: "head_dim", Value: c.HeadWidth, OK: c.HeadWidth%2 == 0, Want: "even"},
		knownActivation,
		models.Between("rms_norm_eps", c.Eps, 0, maxSize),
		models.Between("initializer_range", c.InitRange, 0, maxSize),
		models.Between("attention_dropout", c.AttentionDropout, 0, 0.999),
		models.Between("rope_theta", c.RotaryBase, 1, 1e15),
		models.Condition{Field: "rope_scaling", Value: *s, OK: knownScaling && s.Factor > 0, Want: "a complete linear or llama3 scaling"},
	)
}

func (c *Config) rotary() *nn.Rotary {
	rotary, s := nn.NewRotary(c.HeadWidth, c.RotaryBase), c.Scaling
	if s == nil {
		return rotary
	}
	fast, slow := rotary.Frequencies, rotary.Frequencies.Div(s.Factor)
	kept := tensor.Zeros()
	if s.Type == "llama3" {
		turns := fast.Mul(float64(s.OriginalPositions) / (2 * math.Pi))
		kept = turns.Sub(s.LowFactor).Div(s.HighFactor-s.LowFactor).Clamp(0, 1)
	}
	rotary.Frequencies = slow.Add(fast.Sub(slow).Mul(kept)).Clone()
	return rotary
}
