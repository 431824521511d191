package llama_test

import (
	"fmt"

	"github.com/scree-ml/scree/models/llama"
	"github.com/scree-ml/scree/nn"
)

// Weights are drawn only when they are first used, so this takes no memory.
func ExampleNew() {
	model, err := llama.New(llama.DefaultConfig())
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
