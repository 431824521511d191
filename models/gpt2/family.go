package gpt2

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/models"
)

func init() {
	models.Register(models.Family{
		Type: "gpt2",
		New:  fromConfig,
		Fields: slices.Concat(
			slices.Collect(maps.Keys(models.Config{}.With(Config{Inner: 1}))),
			slices.Collect(maps.Keys(aliases)),
			// n_ctx is unused, and the upcast is to the float32 that we compute in anyway.
			[]string{"add_cross_attention", "n_ctx", "reorder_and_upcast_attn"},
		),
		Rename:      rename,
		Embedding:   "transformer.wte.weight",
		Head:        "lm_head.weight",
		TokenHead:   "classifier",
		PrefixSpace: true,
		GGUF:        describe,
	})
}

// aliases are the other names that transformers takes for some fields.
var aliases = map[string]string{
	"hidden_size": "n_embd", "max_position_embeddings": "n_positions",
	"num_attention_heads": "n_head", "num_hidden_layers": "n_layer",
}

func fromConfig(fields models.Config, _ models.Kind) (models.Model, error) {
	fields = maps.Clone(fields)
	for alias, field := range aliases {
		if value, ok := fields[alias]; ok {
			fields[field] = value
			delete(fields, alias)
		}
	}
	all := struct {
		Config
		CrossAttention bool           `json:"add_cross_attention"`
		PrunedHeads    map[string]any `json:"pruned_heads"`
	}{Config: DefaultConfig()}
	switch err := fields.Decode(&all); {
	case err != nil:
		return nil, err
	case all.CrossAttention:
		return nil, &models.FieldError{Field: "add_cross_attention", Reason: "cross-attention is not supported"}
	case len(all.PrunedHeads) > 0:
		return nil, &models.FieldError{Field: "pruned_heads", Reason: "pruned heads are not supported"}
	}
	m, err := New(all.Config)
	if err != nil {
		return nil, err
	}
	m.info.Config = fields.With(m.info.Config)
	return m, nil
}

// describe returns the model as llama.cpp knows it.
func describe(_ context.Context, model models.Model) (*models.GGUF, error) {
	var c Config
	if err := model.Info().Config.Decode(&c); err != nil {
		return nil, err
	}
	g := &models.GGUF{
		Architecture: "gpt2", Blocks: "transformer.h",
		Modules: map[string]string{
			"transformer.wte": "token_embd", "transformer.wpe": "position_embd", "transformer.ln_f": "output_norm", "lm_head": "output",
			"ln_1": "attn_norm", "attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output",
			"ln_2": "ffn_norm", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
		},
		Values: map[string]any{
			"context_length": uint32(c.Positions), "embedding_length": uint32(c.Width), "block_count": uint32(c.Layers),
			"feed_forward_length": uint32(cmp.Or(c.Inner, 4*c.Width)), "attention.head_count": uint32(c.Heads),
			"attention.layer_norm_epsilon": float32(c.Eps),
		},
	}
	return g, models.Check(
		models.Exportable("activation_function", c.Activation, strings.HasPrefix(c.Activation, "gelu")),
		models.Exportable("scale_attn_weights", false, c.ScaleByWidth),
		models.Exportable("scale_attn_by_inverse_layer_idx", true, !c.ScaleByLayer),
	)
}

// rename skips the causal masks that older checkpoints hold, and adds the prefix
// that a checkpoint of the model without its head lacks.
func rename(stored string) string {
	switch {
	case strings.HasSuffix(stored, ".attn.bias") || strings.HasSuffix(stored, ".attn.masked_bias"):
		return ""
	case strings.HasPrefix(stored, "transformer.") || strings.HasPrefix(stored, "lm_head."):
		return stored
	}
	return "transformer." + stored
}
