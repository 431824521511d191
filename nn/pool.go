package nn

import "github.com/scree-ml/scree/tensor"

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

// AdaptiveAvgPool returns a layer that calls [tensor.Tensor.AdaptiveAvgPool].
func AdaptiveAvgPool(size ...int) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.AdaptiveAvgPool(size...) }
}

// AdaptiveMaxPool returns a layer that calls [tensor.Tensor.AdaptiveMaxPool].
func AdaptiveMaxPool(size ...int) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.AdaptiveMaxPool(size...) }
}

// Upsample returns a layer that makes each spatial axis factor times as long.
func Upsample(factor int, mode tensor.Interpolation) Func {
	return func(x *tensor.Tensor) *tensor.Tensor {
		config := tensor.InterpolateConfig{Mode: mode}
		for axis := 2; axis < x.Rank(); axis++ {
			config.Size = append(config.Size, factor*x.Dim(axis))
		}
		return x.Interpolate(config)
	}
}
