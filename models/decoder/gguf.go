package decoder

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// GGUF says what llama.cpp has built in for a family.
type GGUF struct {
	// Architecture is llama.cpp's name for the family, and Name is as in [models.GGUF].
	Architecture, Name string
	NamedTokens        []string
	// Activation starts the name of the only activation that it has; "" means SiLU.
	Activation string
	// TurnsNeighbours says that its rotary positions pair neighbours, where we pair a head's halves.
	TurnsNeighbours bool
	// Scalings are the rotary scalings that it has beside linear and yarn.
	Scalings []string
	// FullEvery, if not 0, says that layers slide, but for every one of that many.
	// NoRotaryEvery does the same for rotary positions.
	FullEvery, NoRotaryEvery int
	// Finish, if not nil, adds the rest.
	Finish func(g *models.GGUF, c Config)
}

var ggufModules = map[string]string{
	"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output",
	"input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
	"pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.qkv_proj": "attn_qkv",
	"self_attn.o_proj": "attn_output", "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
}

func (f *GGUF) describe(ctx context.Context, model models.Model) (*models.GGUF, error) {
	c := model.(*Model).config
	g := &models.GGUF{
		Architecture: f.Architecture, Name: f.Name, NamedTokens: f.NamedTokens,
		Blocks: "model.layers", Modules: maps.Clone(ggufModules), Extra: make(map[string]tensor.Stream),
		Values: map[string]any{
			"context_length": uint32(c.Positions), "embedding_length": uint32(c.Width), "feed_forward_length": uint32(c.Inner),
			"block_count": uint32(c.Layers), "attention.head_count": uint32(c.Heads), "attention.head_count_kv": uint32(c.KVHeads),
			"attention.key_length": uint32(c.HeadWidth), "attention.value_length": uint32(c.HeadWidth),
			"attention.layer_norm_rms_epsilon": float32(c.Eps), "rope.freq_base": float32(c.RotaryBase),
		},
	}
	if f.TurnsNeighbours {
		g.Adjustments = append(g.Adjustments, c.interleaveHalves)
	}
	activation := strings.Replace(c.Activation, "swish", "silu", 1)
	conditions := []models.Condition{
		models.Exportable("hidden_act", c.Activation, strings.HasPrefix(activation, cmp.Or(f.Activation, "silu"))), f.describeRotary(g, c),
	}
	every := func(n, layer int) bool { return n > 0 && (layer+1)%n == 0 }
	for layer := range c.Layers {
		slides := c.slides(layer) && c.Window > 0
		conditions = append(conditions, models.Exportable("no_rope_layers", layer, c.skipsRotary(layer) == every(f.NoRotaryEvery, layer)))
		if f.FullEvery > 0 {
			conditions = append(conditions, models.Exportable("layer_types", layer, slides != every(f.FullEvery, layer)))
		} else if slides && uint32(c.Window) < g.Values["context_length"].(uint32) {
			g.Values["context_length"] = uint32(c.Window)
			progress.Notef(ctx, "llama.cpp has no sliding window for this type of model, so the file's context is cut to the window's %d tokens", c.Window)
		}
	}
	if f.Finish != nil {
		f.Finish(g, c)
	}
	return g, models.Check(conditions...)
}

func (c Config) interleaveHalves(name string, s tensor.Stream) tensor.Stream {
	if !strings.Contains(name, "attn_q.") && !strings.Contains(name, "attn_k.") {
		return s
	}
	width := c.HeadWidth
	return tensor.Stream{DType: s.DType, Shape: s.Shape, Rows: func(first, count int) *tensor.Tensor {
		start, end := first/width*width, (first+count+width-1)/width*width
		heads := s.Rows(start, end-start).Reshape((end-start)/width, 2, width/2, -1).Transpose(1, 2)
		return heads.Reshape(append([]int{end - start}, s.Shape[1:]...)...).Narrow(0, first-start, count)
	}}
}

// describeRotary gives most scalings as a factor that divides each frequency.
func (f *GGUF) describeRotary(g *models.GGUF, c Config) models.Condition {
	r, s := c.rotary(), c.scaling()
	g.Values["rope.dimension_count"] = uint32(c.rotaryWidth())
	ok := true
	switch s.Type {
	case "linear":
		g.Values["rope.scaling.type"], g.Values["rope.scaling.factor"] = s.Type, float32(s.Factor)
	case "yarn":
		g.Values["rope.scaling.type"], g.Values["rope.scaling.factor"] = s.Type, float32(s.Factor)
		g.Values["rope.scaling.original_context_length"] = uint32(s.OriginalPositions)
		ok = s.AttentionFactor+s.MScale == 0 && cmp.Or(s.BetaFast, 32) == 32 && cmp.Or(s.BetaSlow, 1) == 1 && *cmp.Or(s.Truncate, new(true))
	case "llama3":
		g.Extra["rope_freqs.weight"] = tensor.StreamOf(nn.NewRotary(c.rotaryWidth(), c.RotaryBase).Frequencies.Div(r.Frequencies))
		ok = slices.Contains(f.Scalings, s.Type)
	case "longrope":
		g.Extra["rope_factors_short.weight"] = tensor.StreamOf(tensor.FromSlice(s.ShortFactors))
		g.Extra["rope_factors_long.weight"] = tensor.StreamOf(tensor.FromSlice(s.LongFactors))
		g.Values["rope.scaling.original_context_length"], g.Values["rope.scaling.attn_factor"] = uint32(s.OriginalPositions), float32(r.Scale)
		ok = slices.Contains(f.Scalings, s.Type)
	}
	return models.Exportable("rope_scaling", s.Type, ok)
}
