package llama_test

import (
	"fmt"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/llama"
	"github.com/scree-ml/scree/nn"
)

// Weights are drawn only when they are first used, so this takes no memory.
func Example() {
	model, err := models.New("llama", nil, models.LanguageModel)
	if err != nil {
		panic(err)
	}
	var size int64
	for _, p := range nn.Params(model) {
		size += int64(p.Value().Size())
	}
	fmt.Println(size)
	// Output: 6738415616
}
