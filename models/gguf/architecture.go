package gguf

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"strings"

	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/decoder"
	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// An architecture is a model as llama.cpp knows it.
type architecture struct {
	name   string
	values map[string]any           // under its name
	extra  map[string]tensor.Stream // that the model does not store
	names  map[string]string        // of its modules

	zeroCentered bool    // its norms scale by 1 + their weights
	pairedWidth  int     // if not 0, llama.cpp turns neighbours in heads this wide, where we turn their halves
	queryGain    float64 // if not 0, it makes up for the scale that llama.cpp gives the scores
}

// architectures has llama.cpp's name for each model_type of the decoders.
var architectures = map[any]string{
	"llama": "llama", "mistral": "llama", "smollm3": "smollm3", "qwen2": "qwen2", "qwen3": "qwen3", "gemma2": "gemma2", "gemma3_text": "gemma3", "phi3": "phi3",
}

var moduleNames = map[string]string{
	"model.embed_tokens": "token_embd", "model.norm": "output_norm", "lm_head": "output", "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.qkv_proj": "attn_qkv", "self_attn.o_proj": "attn_output",
	"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm", "pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",

	"transformer.wte": "token_embd", "transformer.wpe": "position_embd", "transformer.ln_f": "output_norm", "ln_1": "attn_norm", "ln_2": "ffn_norm",
	"attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
}

var variableName = regexp.MustCompile(`^(?:(?:model\.layers|transformer\.h)\.(\d+)\.)?(.*)\.(\w+)$`)

func (a *architecture) rename(name string) (string, error) {
	parts := variableName.FindStringSubmatch(name)
	switch {
	case parts == nil || a.names[parts[2]] == "":
		return "", fmt.Errorf("llama.cpp has no place for the tensor %s", name)
	case parts[1] == "":
		return a.names[parts[2]] + "." + parts[3], nil
	}
	return fmt.Sprintf("blk.%s.%s.%s", parts[1], a.names[parts[2]], parts[3]), nil
}

// adjust returns a tensor, under llama.cpp's name, as that computes with it.
func (a *architecture) adjust(name string, s tensor.Stream) tensor.Stream {
	rows, width := s.Rows, a.pairedWidth
	is := func(module string) bool { return strings.Contains(name, module+".") }
	queries := is("attn_q_norm") || is("attn_q") && a.name == "gemma2"
	return tensor.Stream{DType: s.DType, Shape: s.Shape, Rows: func(first, count int) *tensor.Tensor {
		if width > 0 && (is("attn_q") || is("attn_k")) {
			start, end := first/width*width, (first+count+width-1)/width*width
			heads := rows(start, end-start).Reshape((end-start)/width, 2, width/2, -1).Transpose(1, 2)
			return heads.Reshape(append([]int{end - start}, s.Shape[1:]...)...).Narrow(0, first-start, count)
		}
		x := rows(first, count)
		if a.zeroCentered && is("_norm") {
			x = x.Add(1)
		}
		if a.queryGain != 0 && queries {
			x = x.Mul(a.queryGain)
		}
		return x
	}}
}

func describe(ctx context.Context, model models.Model) (*architecture, error) {
	fields := model.Info().Config
	a := &architecture{name: architectures[fields["model_type"]], names: maps.Clone(moduleNames), extra: make(map[string]tensor.Stream)}
	switch model := model.(type) {
	case *gpt2.Model:
		return a, a.describeGPT2(fields)
	case *decoder.Model:
		if a.name != "" {
			return a, a.describeDecoder(ctx, model)
		}
	}
	return nil, fmt.Errorf("the model type %v cannot be exported", fields["model_type"])
}

func needs(field string, value any, ok bool) models.Condition {
	return models.Condition{Field: field, Value: value, OK: ok, Want: "something that llama.cpp can compute for this type of model"}
}

func (a *architecture) describeGPT2(fields models.Config) error {
	var c gpt2.Config
	err := fields.Decode(&c)
	a.name, a.values = "gpt2", map[string]any{
		"context_length": uint32(c.Positions), "embedding_length": uint32(c.Width), "feed_forward_length": uint32(cmp.Or(c.Inner, 4*c.Width)),
		"block_count": uint32(c.Layers), "attention.head_count": uint32(c.Heads), "attention.layer_norm_epsilon": float32(c.Eps),
	}
	return cmp.Or(err, models.Check(
		needs("activation_function", c.Activation, strings.HasPrefix(c.Activation, "gelu")),
		needs("scale_attn_weights", false, fields["scale_attn_weights"] != false),
		needs("scale_attn_by_inverse_layer_idx", true, fields["scale_attn_by_inverse_layer_idx"] != true),
	))
}

func (a *architecture) describeDecoder(ctx context.Context, m *decoder.Model) error {
	c := m.Config()
	a.values = map[string]any{
		"context_length": uint32(c.Positions), "embedding_length": uint32(c.Width), "feed_forward_length": uint32(c.Inner), "block_count": uint32(c.Layers),
		"attention.head_count": uint32(c.Heads), "attention.head_count_kv": uint32(c.KVHeads), "attention.layer_norm_rms_epsilon": float32(c.Eps),
		"attention.key_length": uint32(c.HeadWidth), "attention.value_length": uint32(c.HeadWidth), "rope.freq_base": float32(c.RotaryBase),
	}
	if a.name == "llama" || a.name == "smollm3" {
		a.pairedWidth = c.HeadWidth
	}
	// llama.cpp has each family's usual pattern of layers built in.
	fullEvery := map[string]int{"gemma2": 2, "gemma3": 6}[a.name]
	conditions := []models.Condition{needs("hidden_act", c.Activation, strings.HasPrefix(c.Activation, "gelu") == c.Sandwich && !strings.HasSuffix(c.Activation, "relu") && c.Activation != "tanh")}
	var rotary *nn.Rotary // of the layers that are scaled
	for layer, block := range m.Blocks {
		attention := block.Attention.Config()
		if attention.Rotary != nil && (attention.Window == 0 || c.SlidingRotaryBase == 0) {
			rotary = attention.Rotary
		}
		conditions = append(conditions, needs("no_rope_layers", layer, (attention.Rotary == nil) == (a.name == "smollm3" && (layer+1)%4 == 0)))
		if fullEvery > 0 {
			conditions = append(conditions, needs("layer_types", layer, (attention.Window == 0) == ((layer+1)%fullEvery == 0)))
		} else if window := uint32(attention.Window); window > 0 && window < a.values["context_length"].(uint32) {
			a.values["context_length"] = window
			progress.Notef(ctx, "llama.cpp has no sliding window for this type of model, so the file's context is cut to the window's %d tokens", window)
		}
	}
	if fullEvery > 0 {
		a.describeGemma(c)
	}
	if rotary != nil {
		conditions = append(conditions, a.describeRotary(c, rotary))
	}
	return models.Check(conditions...)
}

func (a *architecture) describeGemma(c decoder.Config) {
	a.zeroCentered, a.names["post_attention_layernorm"] = true, "post_attention_norm"
	a.values["attention.sliding_window"], a.values["rope.freq_base_swa"] = uint32(c.Window), float32(cmp.Or(c.SlidingRotaryBase, c.RotaryBase))
	const noCap = 1e4 // Gemma 2 always has both, and one this high changes nothing
	if a.name == "gemma2" {
		c.AttentionCap, c.LogitCap = cmp.Or(c.AttentionCap, noCap), cmp.Or(c.LogitCap, noCap)
		a.values["attn_logit_softcapping"] = float32(c.AttentionCap)
	}
	if c.LogitCap != 0 {
		a.values["final_logit_softcapping"] = float32(c.LogitCap)
	}
	assumed := c.HeadWidth
	if c.Layers == map[string]int{"gemma2": 46, "gemma3": 62}[a.name] { // by which it knows those of 27 billion weights
		assumed = c.Width / c.Heads
	}
	a.queryGain = math.Sqrt(float64(assumed) / cmp.Or(c.QueryScalar, float64(c.HeadWidth)))
}

// describeRotary gives most scalings as a factor that divides each frequency.
func (a *architecture) describeRotary(c decoder.Config, r *nn.Rotary) models.Condition {
	width, s := 2*r.Frequencies.Size(), *cmp.Or(c.Scaling, new(decoder.Scaling))
	original := uint32(cmp.Or(c.OriginalPositions, s.OriginalPositions, c.Positions))
	a.values["rope.dimension_count"] = uint32(width)
	ok := true
	switch s.Type {
	case "linear":
		a.values["rope.scaling.type"], a.values["rope.scaling.factor"] = s.Type, float32(s.Factor)
	case "yarn":
		factor := cmp.Or(s.Factor, float64(c.Positions)/float64(original))
		a.values["rope.scaling.type"], a.values["rope.scaling.factor"], a.values["rope.scaling.original_context_length"] = s.Type, float32(factor), original
		ok = s.AttentionFactor+s.MScale == 0 && cmp.Or(s.BetaFast, 32) == 32 && cmp.Or(s.BetaSlow, 1) == 1 && *cmp.Or(s.Truncate, new(true))
	case "llama3":
		a.extra["rope_freqs.weight"], ok = tensor.StreamOf(nn.NewRotary(width, c.RotaryBase).Frequencies.Div(r.Frequencies)), a.name == "llama"
	case "longrope":
		a.extra["rope_factors_short.weight"], a.extra["rope_factors_long.weight"] = tensor.StreamOf(tensor.FromSlice(s.ShortFactors)), tensor.StreamOf(tensor.FromSlice(s.LongFactors))
		a.values["rope.scaling.original_context_length"], a.values["rope.scaling.attn_factor"], ok = original, float32(r.Scale), a.name == "phi3"
	}
	return needs("rope_scaling", s.Type, ok)
}
