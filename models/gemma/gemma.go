// Package gemma is Gemma 2 and the text models of Gemma 3. Importing it registers the
// model types "gemma2" and "gemma3_text" with package models.
package gemma

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/decoder"
)

var gemma2 = models.Config{
	"vocab_size": 256000, "max_position_embeddings": 8192, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
	"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256, "hidden_activation": "gelu_pytorch_tanh",
	"attention_bias": false, "tie_word_embeddings": true, "pad_token_id": 0, "sliding_window": 4096, "layer_types": nil,
	"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0,
}

var gemma3 = gemma2.With(models.Config{
	"vocab_size": 262208, "max_position_embeddings": 131072, "rope_theta": 1e6, "rope_local_base_freq": 1e4, "sliding_window_pattern": 6,
	"attn_logit_softcapping": nil, "final_logit_softcapping": nil,
})

func init() {
	decoder.Family{
		Type: "gemma2", Architecture: "Gemma2ForCausalLM", Defaults: gemma2,
		Shape: func(c *decoder.Config, fields models.Config) error {
			return shape(c, fields.With(models.Config{"sliding_window_pattern": 2}))
		},
	}.Register()
	decoder.Family{
		Type: "gemma3_text", Architecture: "Gemma3ForCausalLM", Defaults: gemma3,
		Shape: func(c *decoder.Config, fields models.Config) error {
			c.QueryKeyNorms, c.AttentionCap = true, 0 // transformers reads that field, and never applies it
			return shape(c, fields)
		},
	}.Register()
}

func shape(c *decoder.Config, fields models.Config) error {
	var own struct {
		Activation string `json:"hidden_activation"`
		FullEvery  int    `json:"sliding_window_pattern"`
	}
	err := fields.Decode(&own)
	c.Activation, c.Sandwich, c.ZeroCenteredNorm, c.ScaledEmbedding = own.Activation, true, true, true
	c.Slides = func(layer int) bool { return (layer+1)%own.FullEvery != 0 }
	_, known := models.Activation("hidden_activation", own.Activation)
	return cmp.Or(err, models.Check(known, models.Between("sliding_window_pattern", own.FullEvery, 1, 1<<20)))
}
