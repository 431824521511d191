package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// ConvConfig holds the options of a convolution. Each list has one value for all
// spatial axes or one for each; an empty one means the default.
type ConvConfig struct {
	Stride   []int // default 1
	Padding  []int // zeros at both ends; default 0
	Dilation []int // default 1
	Groups   int   // default 1
}

// Conv1d returns the cross-correlation of t, [batch, channels, length], with
// weight, [filters, channels/groups, size].
func (t *Tensor) Conv1d(weight Operand, config ConvConfig) *Tensor {
	return t.conv("conv1d", 1, weight, config)
}

// Conv2d returns the cross-correlation of t, [batch, channels, height, width],
// with weight, [filters, channels/groups, height, width].
func (t *Tensor) Conv2d(weight Operand, config ConvConfig) *Tensor {
	return t.conv("conv2d", 2, weight, config)
}

// conv is a matmul of the filters with a view of all the windows.
func (t *Tensor) conv(op string, axes int, weight Operand, config ConvConfig) *Tensor {
	w := tensorOf(op, weight)
	u, groups := use(op, t, w), cmp.Or(config.Groups, 1)
	if t.Rank() != 2+axes || w.Rank() != 2+axes {
		u.fail("the input and weight need %d axes", 2+axes)
	}
	batch, filters := t.Dim(0), w.Dim(0)
	if groups < 1 || filters%groups != 0 || t.Dim(1) != w.Dim(1)*groups {
		u.fail("the channels and filters do not fit %d groups", groups)
	}
	windows := t.windows(u, w.shape()[2:], config, 0)
	places := windows.shape()[2+axes:]
	depth := layout.Size(w.shape()[1:])
	columns := windows.reshape([]int{batch, groups, depth, layout.Size(places)})
	return w.reshape([]int{groups, filters / groups, depth}).MatMul(columns).reshape(slices.Concat([]int{batch, filters}, places))
}

// perAxis spells out an option for every spatial axis.
func (u usage) perAxis(name string, values []int, axes, least int) []int {
	switch len(values) {
	case 0:
		return slices.Repeat([]int{least}, axes)
	case 1:
		values = slices.Repeat(values, axes)
	}
	if len(values) != axes || slices.Min(values) < least || slices.Max(values) > math.MaxInt32 {
		u.fail("%s %v needs 1 or %d values of at least %d", name, values, axes, least)
	}
	return values
}

// windows returns the view [batch, channels, within the window…, windows…].
func (t *Tensor) windows(u usage, size []int, config ConvConfig, border Operand) *Tensor {
	axes := t.Rank() - 2
	size = u.perAxis("window size", size, axes, 1)
	stride, dilation := u.perAxis("stride", config.Stride, axes, 1), u.perAxis("dilation", config.Dilation, axes, 1)
	for i, padding := range u.perAxis("padding", config.Padding, axes, 0) {
		t = t.Pad(2+i, padding, padding, border)
		if (size[i]-1)*dilation[i] >= t.Dim(2+i) {
			u.fail("a window of %d with dilation %d does not fit axis %d", size[i], dilation[i], 2+i)
		}
	}
	order := layout.Axes(2 + 2*axes)
	for i := range axes {
		t = apply(graph.Windows, []int{2 + 2*i, size[i], stride[i], dilation[i]}, t)
		order[2+i], order[2+axes+i] = 2+2*i, 3+2*i
	}
	return t.permute(order)
}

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
func (t *Tensor) AvgPool1d(config PoolConfig) *Tensor {
	return t.pooled("avg-pool1d", 1, config, 0).Mean(2)
}

// AvgPool2d is AvgPool1d for [batch, channels, height, width].
func (t *Tensor) AvgPool2d(config PoolConfig) *Tensor {
	return t.pooled("avg-pool2d", 2, config, 0).Mean(2, 3)
}

func (t *Tensor) maxPool(op string, axes int, config PoolConfig) *Tensor {
	const maxUnrolled = 9
	windows := t.pooled(op, axes, config, math.Inf(-1))
	if layout.Size(windows.shape()[2:2+axes]) <= maxUnrolled {
		return windows.firstGreatest(axes)
	}
	windows = windows.Flatten(2, 1+axes)
	return windows.Gather(2, windows.ArgMax(2, KeepDims)).Squeeze(2)
}

// firstGreatest reduces that many axes, from axis 2 on, by comparisons that fuse
// into one pass. For small windows that beats finding an index and gathering.
func (t *Tensor) firstGreatest(axes int) *Tensor {
	if axes == 0 {
		return t
	}
	best := t.Index(2, 0).firstGreatest(axes - 1)
	for i := 1; i < t.Dim(2); i++ {
		next := t.Index(2, i).firstGreatest(axes - 1)
		best = Where(next.Greater(best).Or(next.IsNaN()), next, best)
	}
	return best
}

func (t *Tensor) pooled(op string, axes int, config PoolConfig, border float64) *Tensor {
	t.needFloat(op)
	u := use(op, t)
	if t.Rank() != 2+axes || len(config.Size) == 0 {
		u.fail("needs %d axes and a window size", 2+axes)
	}
	size := u.perAxis("window size", config.Size, axes, 1)
	for i, padding := range u.perAxis("padding", config.Padding, axes, 0) {
		if padding > size[i]/2 {
			u.fail("padding %d is more than half the window", padding)
		}
	}
	if len(config.Stride) == 0 {
		config.Stride = size
	}
	return t.windows(u, size, ConvConfig{Stride: config.Stride, Padding: config.Padding, Dilation: config.Dilation}, border)
}
