package nn

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// Conv is a convolution over one or two spatial axes.
type Conv struct {
	Weight *tensor.Variable // [out, in/groups, window…]
	Bias   *tensor.Variable // [out], or nil for none
	Config tensor.ConvConfig
}

// NewConv1d returns a layer for [batch, in, length], initialized as in PyTorch.
func NewConv1d(in, out, size int, config tensor.ConvConfig) *Conv {
	return newConv(in, out, config, size)
}

// NewConv2d returns a layer with a square window for [batch, in, height, width].
func NewConv2d(in, out, size int, config tensor.ConvConfig) *Conv {
	return newConv(in, out, config, size, size)
}

func newConv(in, out int, config tensor.ConvConfig, window ...int) *Conv {
	filter := slices.Concat([]int{in / cmp.Or(config.Groups, 1)}, window)
	fanIn := tensor.Zeros(filter...).Size()
	return &Conv{uniformByFanIn(fanIn, slices.Concat([]int{out}, filter)...), uniformByFanIn(fanIn, out), config}
}

// Forward maps [batch, in, ...] to [batch, out, ...].
func (c *Conv) Forward(x *tensor.Tensor) *tensor.Tensor {
	if c.Weight.Value().Rank() == 3 {
		x = x.Conv1d(c.Weight, c.Config)
	} else {
		x = x.Conv2d(c.Weight, c.Config)
	}
	if c.Bias == nil {
		return x
	}
	return x.Add(perChannel(c.Bias.Value(), x))
}

// MaxPool takes the greatest of each window, over one or two spatial axes.
type MaxPool tensor.PoolConfig

// NewMaxPool returns a layer whose windows have that size and do not overlap.
func NewMaxPool(size int) *MaxPool { return &MaxPool{Size: []int{size}} }

// Forward pools [batch, channels, length] or [batch, channels, height, width].
func (p *MaxPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() == 3 {
		return x.MaxPool1d(tensor.PoolConfig(*p))
	}
	return x.MaxPool2d(tensor.PoolConfig(*p))
}

// AvgPool takes the mean of each window, over one or two spatial axes.
type AvgPool tensor.PoolConfig

// NewAvgPool returns a layer whose windows have that size and do not overlap.
func NewAvgPool(size int) *AvgPool { return &AvgPool{Size: []int{size}} }

// Forward pools [batch, channels, length] or [batch, channels, height, width].
func (p *AvgPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() == 3 {
		return x.AvgPool1d(tensor.PoolConfig(*p))
	}
	return x.AvgPool2d(tensor.PoolConfig(*p))
}
