package models_test

import (
	"context"
	"fmt"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/train"
)

// A small model learns a cycle of tokens, and continues it.
func ExampleGenerate() {
	model, err := models.New("gpt2", models.Config{"vocab_size": 5, "n_positions": 8, "n_embd": 16, "n_head": 2, "n_layer": 1})
	if err != nil {
		panic(err)
	}
	opt := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.01})
	for range 60 {
		loss, _ := train.NextTokenLoss(model)([]data.Sequence{{Inputs: []int32{3, 1, 4, 3, 1, 4}, Targets: []int32{1, 4, 3, 1, 4, 3}}})
		if err := opt.Minimize(loss); err != nil {
			panic(err)
		}
	}
	nn.SetTraining(model, false)
	for token, err := range models.Generate(context.Background(), model, []int32{3}, models.Sampling{MaxTokens: 5}) {
		if err != nil {
			panic(err)
		}
		fmt.Print(token, " ")
	}
	// Output: 1 4 3 1 4
}
