// Package mistral is Mistral.
package mistral

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/decoder"
)

func init() {
	decoder.Family{
		Type: "mistral", Architecture: "MistralForCausalLM",
		Defaults: models.Config{
			"max_position_embeddings": 131072, "intermediate_size": 14336, "num_key_value_heads": 8, "hidden_act": "silu",
			"sliding_window": 4096,
		},
		GGUF: &decoder.GGUF{Architecture: "llama", TurnsNeighbours: true, Scalings: []string{"llama3"}},
		Shape: func(c *decoder.Config, fields models.Config) error {
			c.Slides = func(int) bool { return true }
			return models.Config{"layer_types": fields["layer_types"]}.Decode(c) // which Ministral has
		},
	}.Register()
}
