// Command diffusion teaches a U-Net to turn noise into pictures of rings, and draws its samples to a PNG.
package main

import (
	"errors"
	"flag"
	"fmt"
	"image"
	"image/png"
	"log"
	"math"
	"os"

	"github.com/scree-ml/scree/examples/diffusion/unet"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

const side, width, batch, grid = 16, 16, 16, 6

// rings returns images in [-1, 1], each with a ring of some size, somewhere.
func rings(rng *tensor.RNG) *tensor.Tensor {
	between := func(lo, hi float64) *tensor.Tensor { return rng.Uniform(batch, 1, 1, 1).Mul(hi - lo).Add(lo) }
	dx, dy := tensor.Arange(side).Sub(between(5, 10)), tensor.Arange(side).Unsqueeze(1).Sub(between(5, 10))
	return dx.Square().Add(dy.Square()).Sqrt().Sub(between(3, 5)).Square().Neg().Exp().Mul(2).Sub(1)
}

// turn rotates the pair (a, b) by a share of a right angle. It takes (image, noise) to (noisy image,
// velocity), and a negative share takes them back. The network predicts the velocity.
func turn(a, b, share *tensor.Tensor) (_, _ *tensor.Tensor) {
	angle := share.Mul(math.Pi/2).Reshape(-1, 1, 1, 1)
	return a.Mul(angle.Cos()).Add(b.Mul(angle.Sin())), b.Mul(angle.Cos()).Sub(a.Mul(angle.Sin()))
}

// train returns a moving average of the network's weights, which draws better than the last ones.
func train(rng *tensor.RNG, steps int) (*unet.UNet, error) {
	model, average := unet.New(width), unet.New(width)
	optimizer := optim.NewAdam(nn.Params(model), optim.AdamConfig{LR: 5e-3})
	optimizer.Schedule = optim.OneCycle(steps)
	for step := range steps {
		times := rng.Uniform(batch)
		noisy, velocity := turn(rings(rng), rng.Normal(batch, 1, side, side), times)
		if err := optimizer.Minimize(nn.MSE(model.Forward(noisy, times), velocity)); err != nil {
			return nil, err
		}
		if err := nn.MoveAverage(average, model, float64(step)/float64(step+20)); err != nil {
			return nil, err
		}
	}
	return average, nil
}

// sample goes from noise at time 1 to images at time 0, by the steps of DDIM.
func sample(model *unet.UNet, rng *tensor.RNG) *tensor.Tensor {
	const steps = 20
	defer nn.Inference(model)()
	x := rng.Normal(grid*grid, 1, side, side)
	for left := steps; left > 0; left-- {
		times := tensor.Full(tensor.Float32, float64(left)/steps, grid*grid)
		x, _ = turn(x, model.Forward(x, times), tensor.Scalar[float32](-1.0/steps))
		x = x.Clone()
	}
	return x
}

func draw(images *tensor.Tensor, path string) error {
	const zoom = 4
	sheet := images.Reshape(grid, grid, side, side).Transpose(1, 2).Reshape(1, 1, grid*side, grid*side)
	sheet = nn.Upsample(zoom, tensor.Nearest).Forward(sheet).Clamp(-1, 1).Add(1).Mul(127.5)
	pixels, err := tensor.ToSlice[uint8](sheet)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	size := sheet.Dim(-1)
	return errors.Join(png.Encode(file, &image.Gray{Pix: pixels, Stride: size, Rect: image.Rect(0, 0, size, size)}), file.Close())
}

func run(steps int, path string) error {
	rng := tensor.NewRNG(1)
	model, err := train(rng, steps)
	if err != nil {
		return err
	}
	return draw(sample(model, rng), path)
}

func main() {
	steps, path := flag.Int("steps", 1500, "updates to train for"), flag.String("out", "samples.png", "the `file` to draw to")
	flag.Parse()
	if err := run(*steps, *path); err != nil {
		log.Fatal(err)
	}
	fmt.Println("wrote", *path)
}
