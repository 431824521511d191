package decoder

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
)

// Config shapes a model. The fields with tags come from config.json, and a [Family] sets the rest.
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
	ResidualDropout  float64 `json:"resid_pdrop"`
	AttentionBias    bool    `json:"attention_bias"`
	MLPBias          bool    `json:"mlp_bias"`
	Tied             bool    `json:"tie_word_embeddings"`
	Padding          *int    `json:"pad_token_id"`

	// The scores are divided by the square root of QueryScalar; 0 means HeadWidth. Caps of 0 are none.
	QueryScalar  float64 `json:"query_pre_attn_scalar"`
	AttentionCap float64 `json:"attn_logit_softcapping"`
	LogitCap     float64 `json:"final_logit_softcapping"`

	// Window is how many positions a sliding layer sees; 0 means all.
	Window int `json:"sliding_window"`
	// LayerTypes has "sliding_attention" or "full_attention" for each layer. If it is nil, Slides says.
	LayerTypes []string             `json:"layer_types"`
	Slides     func(layer int) bool `json:"-"`

	RotaryBase        float64              `json:"rope_theta"`
	SlidingRotaryBase float64              `json:"rope_local_base_freq"`  // if not 0, sliding layers have this, and no scaling
	RotaryFraction    float64              `json:"partial_rotary_factor"` // of each head; 0 means all
	Scaling           *Scaling             `json:"rope_scaling"`
	OriginalPositions int                  `json:"original_max_position_embeddings"` // if not 0, it overrides Scaling's
	SkipsRotary       func(layer int) bool `json:"-"`

	NoOutputBias     bool `json:"-"` // AttentionBias is only for the queries, keys and values
	QueryKeyNorms    bool `json:"-"`
	JointProjections bool `json:"-"` // the checkpoint has qkv_proj and gate_up_proj
	Sandwich         bool `json:"-"`
	ZeroCenteredNorm bool `json:"-"` // a norm scales by 1 + its weight
	ScaledEmbedding  bool `json:"-"` // by √Width

	// Reshape, if not nil, changes each new block, as by giving it another mixer.
	Reshape func(b *block.Block, layer int) `json:"-"`
}

const slidingLayer, fullLayer = "sliding_attention", "full_attention"

func (c *Config) slides(layer int) bool {
	if c.LayerTypes != nil {
		return c.LayerTypes[layer] == slidingLayer
	}
	return c.Slides != nil && c.Slides(layer)
}

func (c *Config) skipsRotary(layer int) bool { return c.SkipsRotary != nil && c.SkipsRotary(layer) }

// resolve fills in the fields that follow from others, and checks them all.
func (c *Config) resolve() error {
	const maxSize, maxLayers = 1 << 24, 1 << 12
	c.KVHeads, c.HeadWidth = cmp.Or(c.KVHeads, c.Heads), cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	_, knownActivation := models.Activation("hidden_act", c.Activation)
	unknownType := func(name string) bool { return name != slidingLayer && name != fullLayer }
	err := models.Check(
		models.Between("vocab_size", c.Vocabulary, 1, maxSize),
		models.Between("max_position_embeddings", c.Positions, 1, maxSize),
		models.Between("hidden_size", c.Width, 1, maxSize),
		models.Between("intermediate_size", c.Inner, 1, maxSize),
		models.Between("num_hidden_layers", c.Layers, 0, maxLayers),
		models.Between("num_attention_heads", c.Heads, 1, maxLayers),
		models.Condition{Field: "num_key_value_heads", Value: c.KVHeads, OK: c.KVHeads > 0 && c.Heads%c.KVHeads == 0, Want: "a divisor of num_attention_heads"},
		models.Between("head_dim", c.HeadWidth, 2, maxLayers),
		models.Between("partial_rotary_factor", c.RotaryFraction, 0, 1),
		models.Condition{Field: "head_dim", Value: c.HeadWidth, OK: c.rotaryWidth() > 0 && c.rotaryWidth()%2 == 0, Want: "even, in the part that is rotated"},
		knownActivation,
		models.Between("rms_norm_eps", c.Eps, 0, maxSize),
		models.Between("initializer_range", c.InitRange, 0, maxSize),
		models.Between("attention_dropout", c.AttentionDropout, 0, 0.999),
		models.Between("resid_pdrop", c.ResidualDropout, 0, 0.999),
		models.Between("query_pre_attn_scalar", c.QueryScalar, 0, maxSize),
		models.Between("attn_logit_softcapping", c.AttentionCap, 0, maxSize),
		models.Between("final_logit_softcapping", c.LogitCap, 0, maxSize),
		models.Between("sliding_window", c.Window, 0, maxSize),
		models.Condition{
			Field: "layer_types", Value: c.LayerTypes, Want: slidingLayer + " or " + fullLayer + " for each of num_hidden_layers",
			OK: c.LayerTypes == nil || len(c.LayerTypes) == c.Layers && !slices.ContainsFunc(c.LayerTypes, unknownType),
		},
		models.Between("rope_theta", c.RotaryBase, 1, 1e15),
		models.Between("rope_local_base_freq", cmp.Or(c.SlidingRotaryBase, 1), 1, 1e15),
	)
	return cmp.Or(err, c.checkScaling())
}
