// Command family is the train command with one more model type: a Llama in which every
// other block mixes positions by a short convolution. Try
//
//	go run ./examples/family -config tiny.yaml -set 'model={type: shortconv}'
package main

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/models/decoder"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/cli"
)

// reach is how many earlier positions the convolution sees.
const reach = 2

// A shortConv is a causal convolution, with a matrix for each distance.
type shortConv struct{ Taps [reach + 1]*nn.Linear }

// Mix implements block.Mixer. Its cached state is the last inputs of the chunk before.
func (c *shortConv) Mix(x *tensor.Tensor, in models.Inputs) *tensor.Tensor {
	length := x.Dim(1)
	none := tensor.Zeros(x.Dim(0), reach, x.Dim(2)).Cast(x.DType())
	return in.Cache.Carry(c, length, none, func(before *tensor.Tensor) (y, next *tensor.Tensor) {
		all := tensor.Cat(1, before, x)
		y = c.Taps[0].Forward(x)
		for back := 1; back <= reach; back++ {
			isOwn := in.PositionIDs().GreaterEqual(back).Unsqueeze(-1) // or else it is of another packed example
			y = y.Add(c.Taps[back].Forward(tensor.Where(isOwn, all.Narrow(1, reach-back, length), 0)))
		}
		return y, all.Narrow(1, length, reach)
	})
}

func newShortConv(width int) *shortConv {
	c := new(shortConv)
	for i := range c.Taps {
		c.Taps[i] = nn.NewLinear(width, width).WithBias(false)
	}
	return c
}

func init() {
	decoder.Family{
		Type: "shortconv", Architecture: "ShortConvForCausalLM",
		Defaults: models.Config{"hidden_act": "silu", "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2},
		Shape: func(c *decoder.Config, _ models.Config) error {
			c.Reshape = func(b *block.Block, layer int) {
				if layer%2 == 0 {
					b.Mixer = newShortConv(c.Width)
				}
			}
			return nil
		},
	}.Register()
}

func main() { cli.Main() }
