// Command mlp fits a small network to a sine wave, with a loop of its own.
package main

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func main() {
	model := nn.Sequential{nn.NewLinear(1, 64), nn.GELU, nn.NewLinear(64, 64), nn.GELU, nn.NewLinear(64, 1)}
	opt := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.01})
	opt.Schedule = optim.Cosine(0, 1000, 0)
	rng := tensor.NewRNG(1)
	for range 1000 {
		x := rng.Uniform(64, 1).Mul(6).Sub(3)
		if err := opt.Minimize(nn.MSE(model.Forward(x), x.Sin())); err != nil {
			log.Fatal(err)
		}
	}

	defer nn.Inference(model)()
	x := tensor.FromSlice([]float32{-2, 0.5, 1.5})
	fmt.Println("10·sin:", model.Forward(x.Unsqueeze(1)).Squeeze(1).Mul(10).Round())
}
