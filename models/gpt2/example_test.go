package gpt2_test

import (
	"fmt"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Shapes are known at once, so nothing is computed here.
func ExampleNew() {
	model, err := gpt2.New(gpt2.DefaultConfig())
	if err != nil {
		panic(err)
	}
	size := 0
	for _, p := range nn.Params(model) {
		size += p.Value().Size()
	}
	fmt.Println(size, model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.Arange(8).Reshape(2, 4)}).Hidden).Shape())
	// Output: 124439808 [2 4 50257]
}
