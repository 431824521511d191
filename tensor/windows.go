package tensor

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// A sliding is a window that moves over the last two axes of [batch, channels,
// height, width]. An operation on one spatial axis has a height of 1.
type sliding struct{ fused.Window }

// slide checks the options for images of one or two spatial sizes.
func (u opCheck) slide(image, size []int, config ConvConfig) sliding {
	axes := len(image)
	option := func(name string, values []int, least int) [2]int {
		return [2]int(append([]int{least}, u.perAxis(name, values, axes, least)...)[axes-1:])
	}
	s := sliding{fused.Window{
		Image: [2]int(append([]int{1}, image...)[axes-1:]), Size: option("window size", size, 1),
		Stride: option("stride", config.Stride, 1), Dilation: option("dilation", config.Dilation, 1), Padding: option("padding", config.Padding, 0),
	}}
	for i := range 2 {
		if (s.Size[i]-1)*s.Dilation[i] >= s.Image[i]+2*s.Padding[i] {
			u.fail("a window of %d with dilation %d does not fit axis %d", s.Size[i], s.Dilation[i], axes+i)
		}
	}
	return s
}

// perAxis returns an option's value for each of that many axes. The least value is also the default.
func (u opCheck) perAxis(name string, values []int, axes, least int) []int {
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

// withHeight gives a tensor with one spatial axis a height of 1, and withRankOf undoes that.
func (t *Tensor) withHeight() *Tensor {
	if t.Rank() == 3 {
		return t.Unsqueeze(2)
	}
	return t
}

func (t *Tensor) withRankOf(input *Tensor) *Tensor {
	if input.Rank() == 3 {
		return t.Squeeze(2)
	}
	return t
}

var windowsFirst = []int{0, 1, 2, 4, 3, 5} // its own inverse

func (s sliding) along(i int) []int { return []int{2 + 2*i, s.Size[i], s.Stride[i], s.Dilation[i]} }

// unfold returns the view [batch, channels, within the window…, windows…].
func (s sliding) unfold(x *Tensor, border Operand) *Tensor {
	x = x.Pad(2, s.Padding[0], s.Padding[0], border).Pad(3, s.Padding[1], s.Padding[1], border)
	return apply(graph.Windows, s.along(1), apply(graph.Windows, s.along(0), x)).permute(windowsFirst)
}

// fold adds each element of windows, which can be reshaped to what unfold gives,
// into the place that it would have come from.
func (s sliding) fold(windows *Tensor, batch, channels int) *Tensor {
	height, width := s.Image[0]+2*s.Padding[0], s.Image[1]+2*s.Padding[1]
	x := windows.reshape([]int{batch, channels, s.Size[0], s.Size[1], s.Places(0), s.Places(1)}).permute(windowsFirst)
	x = apply(graph.Fold, s.along(1), Full(x.DType(), 0, batch, channels, s.Size[0], s.Places(0), width), x)
	x = apply(graph.Fold, s.along(0), Full(x.DType(), 0, batch, channels, height, width), x)
	return x.Narrow(2, s.Padding[0], s.Image[0]).Narrow(3, s.Padding[1], s.Image[1])
}
