package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/graph"
)

// PoolConfig holds the options of pooling. Each list has one value for all
// spatial axes or one for each.
type PoolConfig struct {
	Size     []int // of the window; required
	Stride   []int // default Size
	Padding  []int // at both ends, up to half the window; default 0
	Dilation []int // default 1
}

// MaxPool1d returns the greatest element of each window of t, [batch, channels,
// length]. At a tie, the first gets the gradient.
func (t *Tensor) MaxPool1d(config PoolConfig) *Tensor { return t.maxPool("max-pool1d", 1, config) }

// MaxPool2d is MaxPool1d for [batch, channels, height, width].
func (t *Tensor) MaxPool2d(config PoolConfig) *Tensor { return t.maxPool("max-pool2d", 2, config) }

// AvgPool1d returns the mean of each window of t, [batch, channels, length].
// Padding counts as zeros.
func (t *Tensor) AvgPool1d(config PoolConfig) *Tensor { return t.avgPool("avg-pool1d", 1, config) }

// AvgPool2d is AvgPool1d for [batch, channels, height, width].
func (t *Tensor) AvgPool2d(config PoolConfig) *Tensor { return t.avgPool("avg-pool2d", 2, config) }

func (t *Tensor) avgPool(op string, axes int, config PoolConfig) *Tensor {
	return t.pooling(op, axes, config).unfold(t.planar(), 0).Mean(2, 3).like(t)
}

func (t *Tensor) maxPool(op string, axes int, config PoolConfig) *Tensor {
	s := t.pooling(op, axes, config)
	return t.planar().precisely(func(x *Tensor) *Tensor {
		result := graph.Type{DType: x.DType(), Shape: s.result(x.Dim(0), x.Dim(1))}
		return call(maxPool, s.Settings(), []graph.Type{result, {DType: Int64, Shape: result.Shape}}, x)[0]
	}).like(t)
}

func (t *Tensor) pooling(op string, axes int, config PoolConfig) sliding {
	const maxWindow = 1 << 24 // so that kernels can count in float32
	t.needFloat(op)
	u := use(op, t)
	if t.Rank() != 2+axes || len(config.Size) == 0 {
		u.fail("needs %d axes and a window size", 2+axes)
	}
	if len(config.Stride) == 0 {
		config.Stride = config.Size
	}
	s := u.slide(t, axes, config.Size, ConvConfig{Stride: config.Stride, Padding: config.Padding, Dilation: config.Dilation})
	if s.Size[0] > maxWindow/s.Size[1] {
		u.fail("a window has at most %d elements", maxWindow)
	}
	for i, padding := range s.Padding {
		if padding > s.Size[i]/2 {
			u.fail("padding %d is more than half the window", padding)
		}
	}
	return s
}

var maxPool = graph.NewComposite(graph.MaxPool,
	func(settings []float64, in []*Tensor) []*Tensor {
		windows := slidingOf(settings).unfold(in[0], math.Inf(-1)).Flatten(2, 3)
		which := windows.ArgMax(2, KeepDims)
		return []*Tensor{windows.Gather(2, which).Squeeze(2), which.Squeeze(2)}
	},
	func(settings []float64, in, out []*Tensor, dy *Tensor) []*Tensor {
		return call(maxPoolGrad, settings, typesOf(in[0]), out[1], dy)
	})

var maxPoolGrad = graph.NewComposite(graph.MaxPoolGrad, func(settings []float64, in []*Tensor) []*Tensor {
	s, which, dy := slidingOf(settings), in[0].Unsqueeze(2), in[1].Unsqueeze(2)
	chosen := which.Equal(Arange(s.Size[0]*s.Size[1]).Reshape(-1, 1, 1))
	return []*Tensor{s.fold(Where(chosen, dy, 0), dy.Dim(0), dy.Dim(1))}
}, nil)
