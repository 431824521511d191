package llama

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/decoder"
)

type (
	// Model is Llama with its language-modelling head.
	Model = decoder.Model
	// Block is one layer of the transformer.
	Block = decoder.Block
	// MLP is a block's gated feed-forward layer.
	MLP = decoder.MLP
)

// New returns a model with random weights, in training mode.
func New(c Config) (*Model, error) { return llama.New(models.Config{}.With(c)) }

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
