package decoder_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/decoder"
)

// A family that differs from Llama only in its defaults needs nothing more.
func ExampleFamily() {
	decoder.Family{Type: "pebble", Architecture: "PebbleForCausalLM", Defaults: models.Config{"hidden_act": "gelu", "num_hidden_layers": 2, "vocab_size": 512}}.Register()
	model, err := models.New("pebble", nil, models.LanguageModel)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Vocabulary, model.Info().Config["architectures"])
	// Output: 512 [PebbleForCausalLM]
}
