package nn

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// Conv is a convolution over one, two or three spatial axes.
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

// NewConv3d returns a layer with a cubic window for [batch, in, depth, height, width].
func NewConv3d(in, out, size int, config tensor.ConvConfig) *Conv {
	return newConv(in, out, config, size, size, size)
}

func newConv(in, out int, config tensor.ConvConfig, window ...int) *Conv {
	weight, bias := newFilters(out, in/cmp.Or(config.Groups, 1), out, window)
	return &Conv{weight, bias, config}
}

// newFilters returns a weight of [count, channels, window…], and a bias.
func newFilters(count, channels, biases int, window []int) (weight, bias *tensor.Variable) {
	filter := slices.Concat([]int{channels}, window)
	fanIn := tensor.Zeros(filter...).Size()
	return uniformByFanIn(fanIn, slices.Concat([]int{count}, filter)...), uniformByFanIn(fanIn, biases)
}

// Forward maps [batch, in, ...] to [batch, out, ...].
func (c *Conv) Forward(x *tensor.Tensor) *tensor.Tensor {
	switch c.Weight.Value().Rank() {
	case 3:
		return addPerChannel(x.Conv1d(c.Weight, c.Config), c.Bias)
	case 5:
		return addPerChannel(x.Conv3d(c.Weight, c.Config), c.Bias)
	}
	return addPerChannel(x.Conv2d(c.Weight, c.Config), c.Bias)
}

func addPerChannel(x *tensor.Tensor, bias *tensor.Variable) *tensor.Tensor {
	if bias == nil {
		return x
	}
	return x.Add(perChannel(bias.Value(), x))
}

// ConvTranspose is a transposed convolution over one, two or three spatial axes.
type ConvTranspose struct {
	Weight *tensor.Variable // [in, out/groups, window…]
	Bias   *tensor.Variable // [out], or nil for none
	Config tensor.ConvTransposeConfig
}

// NewConvTranspose1d returns a layer for [batch, in, length], initialized as in PyTorch.
func NewConvTranspose1d(in, out, size int, config tensor.ConvTransposeConfig) *ConvTranspose {
	return newConvTranspose(in, out, config, size)
}

// NewConvTranspose2d returns a layer with a square window for [batch, in, height, width].
func NewConvTranspose2d(in, out, size int, config tensor.ConvTransposeConfig) *ConvTranspose {
	return newConvTranspose(in, out, config, size, size)
}

// NewConvTranspose3d returns a layer with a cubic window for [batch, in, depth, height, width].
func NewConvTranspose3d(in, out, size int, config tensor.ConvTransposeConfig) *ConvTranspose {
	return newConvTranspose(in, out, config, size, size, size)
}

func newConvTranspose(in, out int, config tensor.ConvTransposeConfig, window ...int) *ConvTranspose {
	weight, bias := newFilters(in, out/cmp.Or(config.Groups, 1), out, window)
	return &ConvTranspose{weight, bias, config}
}

// Forward maps [batch, in, ...] to [batch, out, ...].
func (c *ConvTranspose) Forward(x *tensor.Tensor) *tensor.Tensor {
	switch c.Weight.Value().Rank() {
	case 3:
		return addPerChannel(x.ConvTranspose1d(c.Weight, c.Config), c.Bias)
	case 5:
		return addPerChannel(x.ConvTranspose3d(c.Weight, c.Config), c.Bias)
	}
	return addPerChannel(x.ConvTranspose2d(c.Weight, c.Config), c.Bias)
}
