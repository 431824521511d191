package phi_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/phi"
	"github.com/scree-ml/scree/tensor"
)

// Importing the package lets package models make its type.
func Example() {
	model, err := models.New("phi3", models.Config{
		"vocab_size": 100, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 0,
	}, models.LanguageModel)
	if err != nil {
		log.Fatal(err)
	}
	tokens := tensor.Arange(6).Unsqueeze(0)
	fmt.Println(model.Head().Forward(model.Forward(models.Inputs{IDs: tokens}).Hidden).Shape())
	// Output: [1 6 100]
}
