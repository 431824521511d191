// Command conv trains a convolutional network to tell the direction of stripes
// in noisy, generated images.
package main

import (
	"fmt"
	"log"
	"math"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

const side, directions = 16, 4

func stripes(rng *tensor.RNG, count int) (images, labels *tensor.Tensor) {
	labels = rng.Integers(0, directions, count)
	angle, pixel := labels.Mul(math.Pi/directions).Reshape(count, 1, 1, 1), tensor.Arange(side)
	across := angle.Cos().Mul(pixel).Add(angle.Sin().Mul(pixel.Unsqueeze(1)))
	phase := rng.Uniform(count, 1, 1, 1).Mul(2 * math.Pi)
	return across.Add(phase).Sin().Add(rng.Normal(count, 1, side, side)), labels
}

func main() {
	same := tensor.ConvConfig{Padding: []int{1}}
	model := nn.Sequential{
		nn.NewConv2d(1, 8, 3, same), nn.NewBatchNorm(8), nn.ReLU, nn.NewMaxPool(2),
		nn.NewConv2d(8, 16, 3, same), nn.NewBatchNorm(16), nn.ReLU, nn.NewAvgPool(side / 2),
		nn.Flatten, nn.NewLinear(16, directions),
	}
	opt, rng := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.01}), tensor.NewRNG(1)
	for range 150 {
		images, labels := stripes(rng, 32)
		if err := opt.Minimize(nn.CrossEntropy(model.Forward(images), labels)); err != nil {
			log.Fatal(err)
		}
	}

	defer nn.Inference(model)()
	images, labels := stripes(rng, 200)
	fmt.Println("accuracy:", model.Forward(images).ArgMax(1).Equal(labels).Mean().Mul(10).Round().Div(10))
}
