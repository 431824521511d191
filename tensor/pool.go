package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/fused"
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
	return t.pooling(op, axes, config).unfold(t.withHeight(), 0).Mean(2, 3).withRankOf(t)
}

func (t *Tensor) maxPool(op string, axes int, config PoolConfig) *Tensor {
	return call(maxPool, fused.MaxPool(t.pooling(op, axes, config)), t.withHeight()).Y.withRankOf(t)
}

func (t *Tensor) pooling(op string, axes int, config PoolConfig) sliding {
	const maxWindow = 1 << 24 // so that kernels can count in float32
	t.needFloat(op)
	u := checkOperands(op, t)
	if t.Rank() != 2+axes || len(config.Size) == 0 {
		u.fail("needs %d axes and a window size", 2+axes)
	}
	if len(config.Stride) == 0 {
		config.Stride = config.Size
	}
	s := u.slide(t.shape()[2:], config.Size, ConvConfig{Stride: config.Stride, Padding: config.Padding, Dilation: config.Dilation})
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

var maxPool = fused.DefineWithBackward(
	func(op fused.MaxPool, x *Tensor) fused.MaxPoolOut[*Tensor] {
		windows := sliding(op).unfold(x, math.Inf(-1)).Flatten(2, 3)
		which := windows.ArgMax(2, KeepDims)
		return fused.MaxPoolOut[*Tensor]{Y: windows.Gather(2, which).Squeeze(2), Which: which.Squeeze(2)}
	},
	func(op fused.MaxPool, _ *Tensor, out fused.MaxPoolOut[*Tensor], dy *Tensor) *Tensor {
		return call(maxPoolGrad, fused.MaxPoolGrad(op), fused.MaxPoolGradIn[*Tensor]{Which: out.Which, DY: dy})
	})

var maxPoolGrad = fused.Define(func(op fused.MaxPoolGrad, in fused.MaxPoolGradIn[*Tensor]) *Tensor {
	chosen := in.Which.Unsqueeze(2).Equal(Arange(op.Size[0]*op.Size[1]).Reshape(-1, 1, 1))
	return sliding(op).fold(Where(chosen, in.DY.Unsqueeze(2), 0), in.DY.Dim(0), in.DY.Dim(1))
})
