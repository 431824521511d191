package tensor

import (
	"cmp"

	"github.com/scree-ml/scree/internal/dtype"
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

func (t *Tensor) conv(op string, axes int, weight Operand, config ConvConfig) *Tensor {
	w := tensorOf(op, weight)
	u, groups := use(op, t, w), cmp.Or(config.Groups, 1)
	if t.Rank() != 2+axes || w.Rank() != 2+axes {
		u.fail("the input and weight need %d axes", 2+axes)
	}
	if groups < 1 || w.Dim(0)%groups != 0 || t.Dim(1) != w.Dim(1)*groups {
		u.fail("the channels and filters do not fit %d groups", groups)
	}
	s, d := u.slide(t, axes, w.shape()[2:], config), dtype.Promote(t.DType(), w.DType())
	x, w := t.Cast(d).planar(), w.Cast(d).planar()
	if d.IsFloat() {
		x, w = x.FullPrecision(), w.FullPrecision()
	}
	result := graph.Type{DType: x.DType(), Shape: s.result(t.Dim(0), w.Dim(0))}
	return call(conv, append(s.Settings(), float64(groups)), []graph.Type{result}, x, w)[0].Cast(d).like(t)
}

// A convolution is, for each group, a matmul of the filters with all the windows.
type convolution struct {
	sliding
	groups int
}

func convolutionOf(settings []float64) convolution {
	return convolution{slidingOf(settings), int(settings[len(settings)-1])}
}

// columns is [batch, groups, depth, places], filters is [groups, filters, depth],
// and outputs is [batch, groups, filters, places].
func (c convolution) columns(x *Tensor) *Tensor {
	return c.unfold(x, 0).reshape([]int{x.Dim(0), c.groups, x.Dim(1) / c.groups * c.Size[0] * c.Size[1], c.Places(0) * c.Places(1)})
}

func (c convolution) filters(w *Tensor) *Tensor {
	return w.reshape([]int{c.groups, w.Dim(0) / c.groups, layout.Size(w.shape()[1:])})
}

func (c convolution) outputs(y *Tensor) *Tensor {
	return y.reshape([]int{y.Dim(0), c.groups, y.Dim(1) / c.groups, y.Dim(2) * y.Dim(3)})
}

var conv = graph.NewComposite(graph.Conv,
	func(settings []float64, in []*Tensor) []*Tensor {
		c, x, w := convolutionOf(settings), in[0], in[1]
		return []*Tensor{c.filters(w).MatMul(c.columns(x)).reshape(c.result(x.Dim(0), w.Dim(0)))}
	},
	func(settings []float64, in, _ []*Tensor, dy *Tensor) []*Tensor {
		x, w := in[0], in[1]
		dw := call(convWeightGrad, settings, typesOf(w), x, dy)[0]
		return []*Tensor{call(convInputGrad, settings, typesOf(x), w, dy)[0], dw}
	})

var convInputGrad = graph.NewComposite(graph.ConvInputGrad, func(settings []float64, in []*Tensor) []*Tensor {
	c, w, dy := convolutionOf(settings), in[0], in[1]
	return []*Tensor{c.fold(c.filters(w).T().MatMul(c.outputs(dy)), dy.Dim(0), w.Dim(1)*c.groups)}
}, nil)

var convWeightGrad = graph.NewComposite(graph.ConvWeightGrad, func(settings []float64, in []*Tensor) []*Tensor {
	c, x, dy := convolutionOf(settings), in[0], in[1]
	return []*Tensor{c.outputs(dy).MatMul(c.columns(x).T()).Sum(0).reshape([]int{dy.Dim(1), x.Dim(1) / c.groups, c.Size[0], c.Size[1]})}
}, nil)
