package tensor

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/layout"
)

// An Interpolation is a way to find values between the points of a grid.
type Interpolation uint8

// The interpolations. Over two axes, Linear and Cubic are PyTorch's bilinear and bicubic.
const (
	Nearest Interpolation = iota
	Linear
	Cubic
)

// InterpolateConfig holds the options of [Tensor.Interpolate].
type InterpolateConfig struct {
	Size []int // of the result: one value for all spatial axes, or one for each
	Mode Interpolation
	// AlignCorners matches the centres of the end pixels, in place of their outer edges. It is not for Nearest.
	AlignCorners bool
}

// Interpolate resizes the spatial axes of t, [batch, channels, spatial…], without antialiasing.
func (t *Tensor) Interpolate(config InterpolateConfig) *Tensor {
	const op = "interpolate"
	if config.Mode > Cubic || config.Mode == Nearest && config.AlignCorners {
		checkOperands(op, t).fail("the mode must be Linear, Cubic, or Nearest without AlignCorners")
	}
	return t.resize(op, config.Size, func(x *Tensor, axis, size int) *Tensor {
		n := x.Dim(axis)
		switch {
		case config.Mode != Nearest:
			return x.blend(axis, size, 2*int(config.Mode), config.taps(n, size))
		case size%n == 0:
			return x.RepeatInterleave(axis, size/n)
		}
		scale := float32(n) / float32(size) // PyTorch's rounding decides which pixel is nearest
		return x.blend(axis, size, 1, func(i, _ int) (int, float64) { return min(int(float32(i)*scale), n-1), 1 })
	})
}

// A tap function gives the index and weight of the input number k that makes up element i of a result.
type tap func(i, k int) (index int, weight float64)

func (c InterpolateConfig) taps(from, to int) tap {
	return func(i, k int) (int, float64) {
		at := (float64(i)+0.5)*float64(from)/float64(to) - 0.5
		if c.AlignCorners {
			at = float64(i*(from-1)) / float64(max(to-1, 1))
		}
		index := int(math.Floor(at)) + 1 - int(c.Mode) + k
		d := math.Abs(at - float64(index))
		weight := 1 - d
		if c.Mode == Cubic {
			weight = cubic(d)
		}
		return min(max(index, 0), from-1), weight
	}
}

// cubic is Keys's kernel at a distance of up to 2, with PyTorch's coefficient.
func cubic(d float64) float64 {
	const a = -0.75
	if d <= 1 {
		return 1 + d*d*((a+2)*d-(a+3))
	}
	return a * (d - 1) * (d - 2) * (d - 2)
}

// AdaptiveAvgPool divides each spatial axis of t, [batch, channels, spatial…], into that many
// windows, and returns their means. There is one size for all the axes, or one for each.
func (t *Tensor) AdaptiveAvgPool(size ...int) *Tensor {
	return t.resize("adaptive-avg-pool", size, func(x *Tensor, axis, size int) *Tensor {
		if n := x.Dim(axis); n%size == 0 {
			return x.reshape(slices.Replace(x.Shape(), axis, axis+1, size, n/size)).Mean(axis + 1)
		}
		return x.blend(axis, size, x.Dim(axis)/size+2, adaptiveTaps(x.Dim(axis), size))
	})
}

// AdaptiveMaxPool is AdaptiveAvgPool for the greatest element of each window. At a tie, the first gets the gradient.
func (t *Tensor) AdaptiveMaxPool(size ...int) *Tensor {
	return t.resize("adaptive-max-pool", size, func(x *Tensor, axis, size int) *Tensor {
		windows, _ := x.tapped(axis, size, x.Dim(axis)/size+2, adaptiveTaps(x.Dim(axis), size))
		return windows.Gather(axis+1, windows.ArgMax(axis+1, KeepDims)).Squeeze(axis + 1)
	})
}

// adaptiveTaps fills out a short window with its last element, at no weight.
func adaptiveTaps(from, to int) tap {
	return func(i, k int) (int, float64) {
		start, stop := i*from/to, ((i+1)*from+to-1)/to
		if start+k >= stop {
			return stop - 1, 0
		}
		return start + k, 1 / float64(stop-start)
	}
}

// resize applies along to each spatial axis whose size is to change, the last first.
func (t *Tensor) resize(op string, size []int, along func(x *Tensor, axis, size int) *Tensor) *Tensor {
	u := checkOperands(op, t)
	if t.Rank() < 3 || len(size) == 0 || layout.Size(t.shape()[2:]) == 0 {
		u.fail("needs [batch, channels, spatial…] and a size")
	}
	size = u.perAxis("size", size, t.Rank()-2, 1)
	u.checkShape(slices.Concat(t.shape()[:2], size))
	return t.precisely(func(x *Tensor) *Tensor {
		for i, n := range slices.Backward(size) {
			if n != x.Dim(2+i) {
				x = along(x, 2+i, n)
			}
		}
		return x
	})
}

// blend gives axis a new size, each element being a weighted sum of count old ones.
func (t *Tensor) blend(axis, size, count int, f tap) *Tensor {
	inputs, weights := t.tapped(axis, size, count, f)
	return inputs.Mul(weights).Sum(axis + 1)
}

// tapped replaces axis by [size, count], and also returns the weights, shaped to broadcast with that.
func (t *Tensor) tapped(axis, size, count int, f tap) (inputs, weights *Tensor) {
	indices, values := make([]int64, size*count), make([]float64, size*count)
	for i := range indices {
		index, weight := f(i/count, i%count)
		indices[i], values[i] = int64(index), weight
	}
	shape := slices.Concat([]int{size, count}, slices.Repeat([]int{1}, t.Rank()-1-axis))
	return t.IndexSelect(axis, FromSlice(indices, size, count)), FromSlice(values, shape...).CastLike(t)
}
