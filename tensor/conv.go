package tensor

import (
	"cmp"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/fused"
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

func (t *Tensor) conv(op string, axes int, weight Operand, config ConvConfig) *Tensor {
	w := tensorOf(op, weight)
	u, groups := checkOperands(op, t, w), cmp.Or(config.Groups, 1)
	if t.Rank() != 2+axes || w.Rank() != 2+axes {
		u.fail("the input and weight need %d axes", 2+axes)
	}
	if groups < 1 || w.Dim(0)%groups != 0 || t.Dim(1) != w.Dim(1)*groups {
		u.fail("the channels and filters do not fit %d groups", groups)
	}
	s, d := u.slide(t, axes, w.shape()[2:], config), dtype.Promote(t.DType(), w.DType())
	in := fused.ConvIn[*Tensor]{X: t.Cast(d).withHeight(), Weight: w.Cast(d).withHeight()}
	return call(conv, fused.Conv{Window: s.Window, Groups: groups}, in).withRankOf(t)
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

var conv = fused.DefineWithBackward(
	func(op fused.Conv, in fused.ConvIn[*Tensor]) *Tensor {
		c := convolution(op)
		return c.filters(in.Weight).MatMul(c.columns(in.X)).reshape(c.OutputShape(in.X.Dim(0), in.Weight.Dim(0)))
	},
	func(op fused.Conv, in fused.ConvIn[*Tensor], _, dy *Tensor) fused.ConvIn[*Tensor] {
		dweight := call(convWeightGrad, fused.ConvWeightGrad(op), fused.ConvWeightGradIn[*Tensor]{X: in.X, DY: dy})
		dx := call(convInputGrad, fused.ConvInputGrad(op), fused.ConvInputGradIn[*Tensor]{Weight: in.Weight, DY: dy})
		return fused.ConvIn[*Tensor]{X: dx, Weight: dweight}
	})

var convInputGrad = fused.Define(func(op fused.ConvInputGrad, in fused.ConvInputGradIn[*Tensor]) *Tensor {
	c := convolution(op)
	return sliding{c.Window}.fold(c.filters(in.Weight).T().MatMul(c.outputs(in.DY)), in.DY.Dim(0), in.Weight.Dim(1)*c.Groups)
})

var convWeightGrad = fused.Define(func(op fused.ConvWeightGrad, in fused.ConvWeightGradIn[*Tensor]) *Tensor {
	c := convolution(op)
	return c.outputs(in.DY).MatMul(c.columns(in.X).T()).Sum(0).reshape([]int{in.DY.Dim(1), in.X.Dim(1) / c.Groups, c.Size[0], c.Size[1]})
})
