package tensor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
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

// Conv3d returns the cross-correlation of t, [batch, channels, depth, height, width],
// with weight, [filters, channels/groups, depth, height, width].
func (t *Tensor) Conv3d(weight Operand, config ConvConfig) *Tensor {
	u, w := t.checkFilters("conv3d", 3, weight, config.Groups)
	// Each place along the depth becomes an example, whose channels are the planes under the window.
	depth, plane := u.splitDepth(config)
	u.slide(t.shape()[2:3], w.shape()[2:3], depth)
	planes := t.Pad(2, depth.Padding[0], depth.Padding[0], 0)
	planes = apply(graph.Windows, []int{2, w.Dim(2), depth.Stride[0], depth.Dilation[0]}, planes).Permute(0, 3, 1, 2, 4, 5)
	y := planes.Flatten(2, 3).Flatten(0, 1).conv("conv3d", 2, w.Flatten(1, 2), plane)
	return y.reshape(slices.Concat(planes.shape()[:2], y.shape()[1:])).Transpose(1, 2)
}

// splitDepth divides the options for three axes into the options of the first and of the others.
func (u opCheck) splitDepth(c ConvConfig) (depth, plane ConvConfig) {
	stride, padding, dilation := u.perAxis("stride", c.Stride, 3, 1), u.perAxis("padding", c.Padding, 3, 0), u.perAxis("dilation", c.Dilation, 3, 1)
	return ConvConfig{Stride: stride[:1], Padding: padding[:1], Dilation: dilation[:1]},
		ConvConfig{Stride: stride[1:], Padding: padding[1:], Dilation: dilation[1:], Groups: c.Groups}
}

func (t *Tensor) conv(op string, axes int, weight Operand, config ConvConfig) *Tensor {
	u, w := t.checkFilters(op, axes, weight, config.Groups)
	s, d := u.slide(t.shape()[2:], w.shape()[2:], config), dtype.Promote(t.DType(), w.DType())
	in := fused.ConvIn[*Tensor]{X: t.Cast(d).withHeight(), Weight: w.Cast(d).withHeight()}
	return call(conv, fused.Conv{Window: s.Window, Groups: cmp.Or(config.Groups, 1)}, in).withRankOf(t)
}

// checkFilters checks the operands of a convolution over that many spatial axes.
func (t *Tensor) checkFilters(op string, axes int, weight Operand, groups int) (opCheck, *Tensor) {
	u, w := t.checkConvRanks(op, axes, weight, groups)
	u.needChannels(t, w.Dim(1)*cmp.Or(groups, 1))
	return u, w
}

func (t *Tensor) checkConvRanks(op string, axes int, weight Operand, groups int) (opCheck, *Tensor) {
	w := tensorOf(op, weight)
	u := checkOperands(op, t, w)
	switch {
	case w.Rank() == 2+axes && t.Rank() == 1+axes:
		u.fail("the input needs %d axes; for a single example, add a batch axis with Unsqueeze(0)", 2+axes)
	case t.Rank() != 2+axes || w.Rank() != 2+axes:
		u.fail("the input and weight need %d axes", 2+axes)
	case groups < 0 || w.Dim(0)%cmp.Or(groups, 1) != 0:
		u.fail("the weight's first axis does not divide into %d groups", groups)
	}
	return u, w
}

func (u opCheck) needChannels(x *Tensor, channels int) {
	switch last := x.Rank() - 1; channels {
	case x.Dim(1):
	case x.Dim(last):
		order := fmt.Sprint(slices.Insert(layout.Axes(last), 1, last))
		u.fail("the weight takes %d channels on axis 1, but the input seems to have its channels last; move them with Permute(%s)",
			channels, strings.Join(strings.Fields(strings.Trim(order, "[]")), ", "))
	default:
		u.fail("the weight takes %d channels, but the input has %d on axis 1", channels, x.Dim(1))
	}
}

// A convolution is, for each group, a matmul of the filters with all the windows.
type convolution fused.Conv

// With k the elements in one group's window, columns is [batch, groups, k, places],
// filters is [groups, filters, k], and outputs is [batch, groups, filters, places].
func (c convolution) columns(x *Tensor) *Tensor {
	return sliding{c.Window}.unfold(x, 0).reshape([]int{x.Dim(0), c.Groups, x.Dim(1) / c.Groups * c.Size[0] * c.Size[1], c.Places(0) * c.Places(1)})
}

func (c convolution) filters(w *Tensor) *Tensor {
	return w.reshape([]int{c.Groups, w.Dim(0) / c.Groups, layout.Size(w.shape()[1:])})
}

func (c convolution) outputs(y *Tensor) *Tensor {
	return y.reshape([]int{y.Dim(0), c.Groups, y.Dim(1) / c.Groups, y.Dim(2) * y.Dim(3)})
}

type (
	convIn           = fused.ConvIn[*Tensor]
	convInputGradIn  = fused.ConvInputGradIn[*Tensor]
	convWeightGradIn = fused.ConvWeightGradIn[*Tensor]
)

var (
	conv          *fused.Definition[fused.Conv, convIn, *Tensor]
	convInputGrad *fused.Definition[fused.ConvInputGrad, convInputGradIn, *Tensor] // also the transposed convolution
)

func init() { // each is the other's backward pass
	conv = fused.DefineWithBackward(
		func(op fused.Conv, in convIn) *Tensor {
			c := convolution(op)
			return c.filters(in.Weight).MatMul(c.columns(in.X)).reshape(c.OutputShape(in.X.Dim(0), in.Weight.Dim(0)))
		},
		func(op fused.Conv, in convIn, _, dy *Tensor) convIn {
			dweight := call(convWeightGrad, fused.ConvWeightGrad(op), convWeightGradIn{X: in.X, DY: dy})
			return convIn{X: call(convInputGrad, fused.ConvInputGrad(op), convInputGradIn{Weight: in.Weight, DY: dy}), Weight: dweight}
		})
	convInputGrad = fused.DefineWithBackward(
		func(op fused.ConvInputGrad, in convInputGradIn) *Tensor {
			c := convolution(op)
			return sliding{c.Window}.fold(c.filters(in.Weight).T().MatMul(c.outputs(in.DY)), in.DY.Dim(0), in.Weight.Dim(1)*c.Groups)
		},
		func(op fused.ConvInputGrad, in convInputGradIn, _, grad *Tensor) convInputGradIn {
			dweight := call(convWeightGrad, fused.ConvWeightGrad(op), convWeightGradIn{X: grad, DY: in.DY})
			return convInputGradIn{Weight: dweight, DY: call(conv, fused.Conv(op), convIn{X: grad, Weight: in.Weight})}
		})
}

var convWeightGrad = fused.Define(func(op fused.ConvWeightGrad, in convWeightGradIn) *Tensor {
	c := convolution(op)
	return c.outputs(in.DY).MatMul(c.columns(in.X).T()).Sum(0).reshape([]int{in.DY.Dim(1), in.X.Dim(1) / c.Groups, c.Size[0], c.Size[1]})
})
