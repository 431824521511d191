package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// pointwise returns a function of tensors that has a backward pass of its own.
func pointwise(name string, define func(x *Tensor) *Tensor, backward func(x, y, dy *Tensor) *Tensor) func(x *Tensor) *Tensor {
	definition := fused.DefineWithBackward(
		func(_ fused.Pointwise, x *Tensor) *Tensor { return define(x) },
		func(_ fused.Pointwise, x, y, dy *Tensor) *Tensor {
			return backward(x.FullPrecision(), y.FullPrecision(), dy.FullPrecision())
		})
	return func(x *Tensor) *Tensor { return definition.Apply(fused.Pointwise{Function: name}, x) }
}

var relu = pointwise("relu",
	func(x *Tensor) *Tensor { return Where(x.LessEqual(0), 0, x) },
	func(_, y, dy *Tensor) *Tensor { return Where(y.LessEqual(0), 0, dy) })

// ReLU returns max(t, 0), whose gradient at 0 is 0.
func (t *Tensor) ReLU() *Tensor { return relu(t) }

// Sigmoid returns 1/(1+e⁻ᵗ).
func (t *Tensor) Sigmoid() *Tensor { return apply(graph.Sigmoid, nil, t.real()) }

var silu = pointwise("silu",
	func(x *Tensor) *Tensor { return x.Mul(x.Sigmoid()) },
	func(x, _, dy *Tensor) *Tensor {
		gate := apply(graph.Unshared, nil, x).Sigmoid() // the forward pass need not keep its own
		return dy.Mul(gate).Mul(gate.Neg().Add(1).Mul(x).Add(1))
	})

// SiLU returns t·sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return silu(t.real()) }

func normalCDF(x *Tensor) *Tensor { return x.Mul(1 / math.Sqrt2).Erf().Add(1).Mul(0.5) }

const (
	geluCubic = 0.044715
	geluScale = math.Sqrt2 / math.SqrtPi
)

func geluInner(x *Tensor) *Tensor {
	return x.Square().Mul(geluCubic).Add(1).Mul(x).Mul(geluScale).Tanh()
}

var gelu = fused.DefineWithBackward(
	func(op fused.GELU, x *Tensor) *Tensor {
		if op.Tanh {
			return x.Mul(0.5).Mul(geluInner(x).Add(1))
		}
		return x.Mul(normalCDF(x))
	},
	func(op fused.GELU, x, _, dy *Tensor) *Tensor {
		// Where the definition runs, the forward pass need not keep its erf or tanh for this.
		return call(geluGrad, fused.GELUGrad(op), fused.GELUGradIn[*Tensor]{X: apply(graph.Unshared, nil, x), DY: dy})
	})

var geluGrad = fused.Define(func(op fused.GELUGrad, in fused.GELUGradIn[*Tensor]) *Tensor {
	x := in.X
	if !op.Tanh {
		density := x.Square().Mul(-0.5).Exp().Mul(1 / (math.Sqrt2 * math.SqrtPi))
		return in.DY.Mul(normalCDF(x).Add(x.Mul(density)))
	}
	inner := geluInner(x)
	slope := x.Square().Mul(3 * geluCubic).Add(1).Mul(geluScale).Mul(inner.Square().Neg().Add(1))
	return in.DY.Mul(0.5).Mul(inner.Add(1).Add(x.Mul(slope)))
})

// GELU returns t·Φ(t), where Φ is the standard normal distribution function.
func (t *Tensor) GELU() *Tensor { return call(gelu, fused.GELU{}, t.real()) }

// GELUTanh returns the approximation of GELU by tanh, which GPT-2 uses.
func (t *Tensor) GELUTanh() *Tensor { return call(gelu, fused.GELU{Tanh: true}, t.real()) }

// LeakyReLU returns t where it is positive, and slope·t elsewhere. PyTorch's slope is 0.01.
// With a tensor of slopes, which is broadcast, it is PReLU.
func (t *Tensor) LeakyReLU(slope Operand) *Tensor {
	return Where(t.Greater(0), t, t.real().Mul(slope))
}

// ELU returns t where it is positive, and alpha·(eᵗ-1) elsewhere. PyTorch's alpha is 1.
func (t *Tensor) ELU(alpha float64) *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return Where(x.Greater(0), x, x.Clamp(nil, 0).Expm1().Mul(alpha)) })
}

var softplus = pointwise("softplus",
	func(x *Tensor) *Tensor {
		negative := x.Less(0) // both terms take the same side at 0, which keeps the derivatives right there
		return Where(negative, 0, x).Add(Where(negative, x, x.Neg()).Exp().Log1p())
	},
	func(x, _, dy *Tensor) *Tensor { return dy.Mul(x.Sigmoid()) })

// Softplus returns log(1+eᵗ), without overflow.
func (t *Tensor) Softplus() *Tensor { return softplus(t.real()) }

// Mish returns t·tanh(softplus(t)).
func (t *Tensor) Mish() *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return x.Mul(x.Softplus().Tanh()) })
}
