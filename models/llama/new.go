package llama

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// New returns a model with random weights, in training mode.
func New(c Config) (*Model, error) {
	if err := c.resolve(); err != nil {
		return nil, err
	}
	m := &Model{Tokens: nn.NewEmbedding(c.Vocabulary, c.Width), Norm: c.norm(), Head: linear(c.Width, c.Vocabulary, false)}
	activation, _ := models.Activation("hidden_act", c.Activation)
	attention := nn.MultiHeadAttentionConfig{
		Width: c.Width, Heads: c.Heads, KVHeads: c.KVHeads, HeadWidth: c.HeadWidth,
		NoBias: !c.AttentionBias, Causal: true, Dropout: c.AttentionDropout, Rotary: c.rotary(),
	}
	for range c.Layers {
		m.Blocks = append(m.Blocks, &Block{
			AttentionNorm: c.norm(), Attention: nn.NewMultiHeadAttention(attention), MLPNorm: c.norm(),
			MLP: &MLP{linear(c.Width, c.Inner, c.MLPBias), linear(c.Width, c.Inner, c.MLPBias), linear(c.Inner, c.Width, c.MLPBias), activation},
		})
	}
	for _, layer := range nn.Find[nn.Linear](m) {
		nn.InitNormal(layer.Weight, c.InitRange)
		if layer.Bias != nil {
			nn.InitConstant(layer.Bias, 0)
		}
	}
	nn.InitNormal(m.Tokens.Weight, c.InitRange)
	if c.Padding != nil {
		m.Tokens.Padding = new((*c.Padding + c.Vocabulary) % c.Vocabulary) // it may count from the end
	}
	if c.Tied {
		m.Head.Weight = m.Tokens.Weight
	}
	identity := models.Config{"model_type": "llama", "architectures": []string{"LlamaForCausalLM"}}
	m.info = models.Info{Vocabulary: c.Vocabulary, Positions: c.Positions, Config: identity.With(c)}
	return m, nil
}

func (c *Config) norm() *nn.RMSNorm {
	norm := nn.NewRMSNorm(c.Width)
	norm.Eps = c.Eps
	return norm
}

func linear(in, out int, bias bool) *nn.Linear {
	layer := nn.NewLinear(in, out)
	if !bias {
		layer.Bias = nil
	}
	return layer
}

func init() {
	models.Register(models.Family{
		Type:   "llama",
		New:    fromConfig,
		Fields: append(slices.Collect(maps.Keys(models.Config{}.With(Config{}))), "rope_parameters", "pretraining_tp"),
		Rename: func(stored string) string {
			switch {
			case strings.HasSuffix(stored, ".rotary_emb.inv_freq"): // older checkpoints hold these
				return ""
			case strings.HasPrefix(stored, "model.") || strings.HasPrefix(stored, "lm_head."):
				return stored
			}
			return "model." + stored
		},
		Embedding: "model.embed_tokens.weight",
		Head:      "lm_head.weight",
	})
}

// storedRotary is rope_scaling, or the rope_parameters that replaced it.
type storedRotary struct {
	Scaling
	OldType string  `json:"type"`
	Base    float64 `json:"rope_theta"`
}

func fromConfig(fields models.Config) (models.Model, error) {
	c := DefaultConfig()
	var stored struct {
		Scaling     *storedRotary `json:"rope_scaling"`
		Parameters  *storedRotary `json:"rope_parameters"`
		Interleaved bool          `json:"rope_interleaved"`
	}
	if err := cmp.Or(fields.Decode(&c), fields.Decode(&stored)); err != nil {
		return nil, err
	}
	if stored.Interleaved {
		return nil, &models.FieldError{Field: "rope_interleaved", Reason: "interleaved rotary positions are not supported"}
	}
	rotary := cmp.Or(stored.Scaling, stored.Parameters, new(storedRotary))
	c.RotaryBase, c.Scaling = cmp.Or(rotary.Base, cmp.Or(stored.Parameters, rotary).Base, c.RotaryBase), nil
	rotary.Type = cmp.Or(rotary.Type, rotary.OldType, "default")
	if rotary.Type != "default" {
		c.Scaling = &rotary.Scaling
	}
	m, err := New(c)
	if err != nil {
		return nil, err
	}
	m.info.Config = fields.With(m.info.Config)
	delete(m.info.Config, "rope_parameters") // every version of transformers reads the older fields
	return m, nil
}
