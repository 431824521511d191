// Package modernbert is ModernBERT: an encoder with rotary positions, a gated MLP, and attention that is mostly local.
package modernbert

import (
	"cmp"
	"maps"
	"slices"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
)

var aliases = map[string]string{
	"hidden_act": "hidden_activation", "layer_norm_eps": "norm_eps", "hidden_dropout_prob": "embedding_dropout", "attention_probs_dropout_prob": "attention_dropout",
}

// config is what it has beside an [encoder.Config].
type config struct {
	NormBias      bool    `json:"norm_bias"`
	AttentionBias bool    `json:"attention_bias"`
	MLPBias       bool    `json:"mlp_bias"`
	MLPDropout    float64 `json:"mlp_dropout"`

	// Span is how many positions a local layer sees, half on each side. LayerTypes, if not nil, replaces GlobalEvery.
	Span        int      `json:"local_attention"`
	GlobalEvery int      `json:"global_attn_every_n_layers"`
	LayerTypes  []string `json:"layer_types"`
	// Rotary, by the type of a layer, replaces the two bases.
	GlobalBase float64 `json:"global_rope_theta"`
	LocalBase  float64 `json:"local_rope_theta"`
	Rotary     map[string]struct {
		Type string  `json:"rope_type"`
		Base float64 `json:"rope_theta"`
	} `json:"rope_parameters"`

	Pooling        string  `json:"classifier_pooling"`
	HeadActivation string  `json:"classifier_activation"`
	HeadBias       bool    `json:"classifier_bias"`
	HeadDropout    float64 `json:"classifier_dropout"`
}

const globalLayer, localLayer = "full_attention", "sliding_attention"

func init() {
	own := slices.AppendSeq([]string{"cls_token_id", "sep_token_id"}, maps.Keys(models.Config{}.With(config{})))
	models.Register(models.Family{
		Type: "modernbert", New: build, Kinds: encoder.TextKinds, Fields: encoder.Fields(aliases, own...), PretrainedHead: "head",
	})
}

func (m *config) check(fields models.Config, layers int) error {
	_, knownActivation := models.Activation("classifier_activation", m.HeadActivation)
	plain := func(kind string) bool { return cmp.Or(m.Rotary[kind].Type, "default") == "default" }
	unknown := func(kind string) bool { return kind != globalLayer && kind != localLayer }
	return models.Check(
		knownActivation,
		models.Between("local_attention", m.Span, 1, 1<<24),
		models.Between("global_attn_every_n_layers", m.GlobalEvery, 1, 1<<24),
		models.Condition{
			Field: "layer_types", Value: m.LayerTypes, Want: localLayer + " or " + globalLayer + " for each of num_hidden_layers",
			OK: m.LayerTypes == nil || len(m.LayerTypes) == layers && !slices.ContainsFunc(m.LayerTypes, unknown),
		},
		models.Condition{Field: "rope_parameters", Value: fields["rope_parameters"], OK: plain(globalLayer) && plain(localLayer), Want: "of the default type"},
		models.Condition{Field: "rope_scaling", Value: fields["rope_scaling"], OK: fields["rope_scaling"] == nil, Want: "supported"},
		models.Condition{Field: "classifier_pooling", Value: m.Pooling, OK: m.Pooling == "cls" || m.Pooling == "mean", Want: "cls or mean"},
	)
}

func build(fields models.Config, kind models.Kind) (models.Model, error) {
	c := encoder.Base()
	c.Inner, c.Layers, c.Eps, c.Vocabulary, c.Positions, c.Padding, c.PreNorm = 1152, 22, 1e-5, 50368, 8192, new(50283), true
	m := config{Span: 128, GlobalEvery: 3, GlobalBase: 160000, LocalBase: 10000, Pooling: "cls", HeadActivation: "gelu"}
	if err := cmp.Or(c.Read(fields, aliases), fields.Decode(&m)); err != nil {
		return nil, err
	}
	if err := m.check(fields, c.Layers); err != nil {
		return nil, err
	}
	body := c.NewText()
	body.Positions, body.Types, body.Stack.Blocks[0].MixerNorm = nil, nil, nil
	for layer, b := range body.Stack.Blocks {
		m.reshape(b, &c, layer)
	}
	models.InitLinears(body, c.InitRange)
	names := models.Names{"model": models.Names{
		"embeddings": models.Names{"tok_embeddings": body.Tokens, "norm": body.Norm}, "final_norm": body.Stack.Norm,
		"layers": encoder.BlockNames(body.Stack, func(b *block.Block, a block.Attention, mlp *block.MLP) models.Names {
			return models.Names{
				"attn_norm": b.MixerNorm, "attn.Wqkv": a.QKV, "attn.Wo": a.Out,
				"mlp_norm": b.FeedForwardNorm, "mlp.Wi": mlp.GateAndUp, "mlp.Wo": mlp.Down,
			}
		}),
	}}
	info, head := c.Info(body, "model", fields, "ModernBert", kind), models.Head(nil)
	info.Pooling = m.Pooling
	if kind != models.Embedder {
		dense, norm, last := nn.NewLinear(c.Width, c.Width).WithBias(m.HeadBias), c.NewNorm(), fields.NewClassifier(c.Width, c.InitRange)
		activation, _ := models.Activation("classifier_activation", m.HeadActivation)
		models.InitLinears(dense, c.InitRange)
		head = models.Head{dense, nn.Func(activation), norm, nn.NewDropout(m.HeadDropout), last}
		names["head"], names["classifier"] = models.Names{"dense": dense, "norm": norm}, last
	}
	for _, norm := range nn.Find[nn.LayerNorm](names) {
		if !m.NormBias {
			norm.Bias = nil
		}
	}
	return models.Assemble(names, body, head, info), nil
}

// reshape makes one of BERT's blocks ModernBERT's.
func (m *config) reshape(b *block.Block, c *encoder.Config, layer int) {
	attention := nn.MultiHeadAttentionConfig{Width: c.Width, Heads: c.Heads, Joint: true, NoBias: !m.AttentionBias, Dropout: c.AttentionDropout}
	base := cmp.Or(m.Rotary[globalLayer].Base, m.GlobalBase)
	if m.LayerTypes == nil && layer%m.GlobalEvery != 0 || m.LayerTypes != nil && m.LayerTypes[layer] == localLayer {
		base, attention.Window = cmp.Or(m.Rotary[localLayer].Base, m.LocalBase, base), m.Span/2+1
	}
	attention.Rotary = nn.NewRotary(c.Width/c.Heads, base)
	b.Mixer, b.MixerDropout.P, b.FeedForwardDropout = block.Attention{MultiHeadAttention: nn.NewMultiHeadAttention(attention)}, c.AttentionDropout, nil
	b.FeedForward = &block.MLP{
		GateAndUp: nn.NewLinear(c.Width, 2*c.Inner).WithBias(m.MLPBias), Down: nn.NewLinear(c.Inner, c.Width).WithBias(m.MLPBias),
		Activation: b.FeedForward.(*block.MLP).Activation, Dropout: nn.NewDropout(m.MLPDropout),
	}
}
