package train_test

import (
	"context"
	"fmt"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

// A line learns to turn Celsius into Fahrenheit.
func ExampleLoop() {
	model := nn.NewLinear(1, 1)
	loader := data.Loader[float32]{Dataset: data.Slice[float32]{-10, -5, 0, 5, 10, 20}, BatchSize: 3, Shuffle: true}
	loop := train.Loop[[]float32]{
		Model: model,
		Loss: func(batch []float32) (*tensor.Tensor, int) {
			celsius := tensor.FromSlice(batch).Unsqueeze(1)
			return model.Forward(celsius).Sub(celsius.Mul(1.8).Add(32)).Square().Mean(), len(batch)
		},
		Optimizer: optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.3}),
		Batches:   loader.Forever(),
		Steps:     1000,
	}
	if err := loop.Run(context.Background()); err != nil {
		panic(err)
	}
	fmt.Println(model.Forward(tensor.FromSlice([]float32{100})).Round())
	// Output: [212.]
}
