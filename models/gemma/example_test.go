package gemma_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/gemma"
	"github.com/scree-ml/scree/tensor"
)

// The logits of this one stay within ±10.
func Example() {
	model, err := models.New("gemma2", models.Config{
		"vocab_size": 100, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "head_dim": 8, "final_logit_softcapping": 10,
	}, models.LanguageModel)
	if err != nil {
		log.Fatal(err)
	}
	tokens := tensor.Arange(6).Unsqueeze(0)
	fmt.Println(model.Head().Forward(model.Forward(models.Inputs{IDs: tokens}).Hidden).Shape())
	// Output: [1 6 100]
}
