package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// activation returns a composite of one input and one result of the same type.
func activation(name string, define func(x *Tensor) *Tensor, backward func(x, y, dy *Tensor) *Tensor) *graph.Composite {
	return graph.NewComposite(name,
		func(_ []float64, in []*Tensor) []*Tensor { return []*Tensor{define(in[0])} },
		func(_ []float64, in, out []*Tensor, dy *Tensor) []*Tensor {
			return []*Tensor{backward(in[0], out[0], dy)}
		})
}

func (t *Tensor) activate(c *graph.Composite) *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return call(c, nil, typesOf(x), x)[0] })
}

var relu = activation("relu",
	func(x *Tensor) *Tensor { return Where(x.LessEqual(0), 0, x) },
	func(_, y, dy *Tensor) *Tensor { return Where(y.LessEqual(0), 0, dy) })

// ReLU returns max(t, 0), whose gradient at 0 is 0.
func (t *Tensor) ReLU() *Tensor { return call(relu, nil, typesOf(t), t)[0] }

// The exponent is never positive, so no derivative of this overflows.
var sigmoid = activation("sigmoid",
	func(x *Tensor) *Tensor {
		negative := x.Less(0)
		e := Where(negative, x, x.Neg()).Exp()
		return Where(negative, e, 1).Div(e.Add(1))
	},
	func(_, y, dy *Tensor) *Tensor { return dy.Mul(y).Mul(y.Neg().Add(1)) })

// Sigmoid returns 1/(1+e⁻ᵗ).
func (t *Tensor) Sigmoid() *Tensor { return t.activate(sigmoid) }

var silu = activation("silu",
	func(x *Tensor) *Tensor { return x.Mul(x.Sigmoid()) },
	func(x, _, dy *Tensor) *Tensor {
		gate := x.again().Sigmoid()
		return dy.Mul(gate).Mul(gate.Neg().Add(1).Mul(x).Add(1))
	})

// again makes what follows be computed afresh, so that the forward pass need not
// keep it for the backward pass.
func (t *Tensor) again() *Tensor { return apply(graph.Unshared, nil, t) }

// SiLU returns t·sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return t.activate(silu) }

func normalCDF(x *Tensor) *Tensor { return x.Mul(1 / math.Sqrt2).Erf().Add(1).Mul(0.5) }

var gelu = activation("gelu",
	func(x *Tensor) *Tensor { return x.Mul(normalCDF(x)) },
	func(x, _, dy *Tensor) *Tensor {
		density := x.Square().Mul(-0.5).Exp().Mul(1 / (math.Sqrt2 * math.SqrtPi))
		return dy.Mul(normalCDF(x).Add(x.Mul(density)))
	})

// GELU returns t·Φ(t), where Φ is the standard normal distribution function.
func (t *Tensor) GELU() *Tensor { return t.activate(gelu) }

const (
	geluCubic = 0.044715
	geluScale = math.Sqrt2 / math.SqrtPi
)

func geluInner(x *Tensor) *Tensor {
	return x.Square().Mul(geluCubic).Add(1).Mul(x).Mul(geluScale).Tanh()
}

var geluTanh = activation(graph.GELUTanh,
	func(x *Tensor) *Tensor { return x.Mul(0.5).Mul(geluInner(x).Add(1)) },
	func(x, _, dy *Tensor) *Tensor { return call(geluTanhGrad, nil, typesOf(x), x.again(), dy)[0] })

var geluTanhGrad = graph.NewComposite(graph.GELUTanhGrad, func(_ []float64, in []*Tensor) []*Tensor {
	x, dy, inner := in[0], in[1], geluInner(in[0])
	slope := x.Square().Mul(3 * geluCubic).Add(1).Mul(geluScale).Mul(inner.Square().Neg().Add(1))
	return []*Tensor{dy.Mul(0.5).Mul(inner.Add(1).Add(x.Mul(slope)))}
}, nil)

// GELUTanh returns the approximation of GELU by tanh, which GPT-2 uses.
func (t *Tensor) GELUTanh() *Tensor { return t.activate(geluTanh) }

func belowMax(x *Tensor) *Tensor { return x.Sub(x.Max(-1, KeepDims).Detach()) }

var softmax = activation(graph.Softmax,
	func(x *Tensor) *Tensor {
		e := belowMax(x).Exp()
		return e.Div(e.Sum(-1, KeepDims))
	},
	func(_, y, dy *Tensor) *Tensor { return y.Mul(dy.Sub(y.Mul(dy).Sum(-1, KeepDims))) })

var logSoftmax = activation(graph.LogSoftmax,
	func(x *Tensor) *Tensor {
		shifted := belowMax(x)
		return shifted.Sub(shifted.Exp().Sum(-1, KeepDims).Log())
	},
	func(_, y, dy *Tensor) *Tensor { return dy.Sub(y.Exp().Mul(dy.Sum(-1, KeepDims))) })

// Softmax returns exp(t)/Σexp(t) along axis. A line that is all -Inf gives NaN,
// as in PyTorch; [Attention] gives zeros for one.
func (t *Tensor) Softmax(axis int) *Tensor { return t.along(softmax, axis) }

// LogSoftmax returns the logarithm of Softmax, accurately.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.along(logSoftmax, axis) }

func (t *Tensor) along(c *graph.Composite, axis int) *Tensor {
	order := layout.AxisLast(t.Rank(), t.axis(c.Name, axis))
	if t.Size() == 0 {
		return t.real()
	}
	return t.permute(order).activate(c).permute(layout.Inverse(order))
}
