package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// arithmetic applies a binary primitive in the promoted type.
func (t *Tensor) arithmetic(op graph.Op, other Operand) *Tensor {
	name := op.String()
	x, y := operandOf(name, t), operandOf(name, other)
	d := promote(x, y)
	switch {
	case op == graph.Div && !d.IsFloat():
		d = Float32
	case op == graph.Sub && d == Bool:
		checkOperands(name, t, y.as(d)).fail("cannot subtract bools; use Xor")
	case dtype.IsHalf(d) && y.tensor == nil: // a half type would ruin a scalar such as 1e-8
		return elementwise(name, op, x.as(Float32), y.as(Float32)).Cast(d)
	}
	return elementwise(name, op, x.as(d), y.as(d))
}

// Add returns t + other.
func (t *Tensor) Add(other Operand) *Tensor { return t.arithmetic(graph.Add, other) }

// Sub returns t - other.
func (t *Tensor) Sub(other Operand) *Tensor { return t.arithmetic(graph.Sub, other) }

// Mul returns t · other, element by element.
func (t *Tensor) Mul(other Operand) *Tensor { return t.arithmetic(graph.Mul, other) }

// Div returns t / other, which is a float even for integers.
func (t *Tensor) Div(other Operand) *Tensor { return t.arithmetic(graph.Div, other) }

// Pow returns t to the given power.
func (t *Tensor) Pow(exponent Operand) *Tensor {
	if y := operandOf("pow", exponent); y.tensor == nil && t.DType().IsFloat() {
		switch y.float {
		case 2:
			return t.Square()
		case 3:
			return t.precisely(func(x *Tensor) *Tensor { return x.Square().Mul(x) })
		case 0.5:
			return t.Sqrt()
		case -1:
			return t.Reciprocal()
		}
	}
	return t.arithmetic(graph.Pow, exponent)
}

// Maximum returns the greater of t and other, or NaN if either is. At a tie,
// each gets half the gradient.
func (t *Tensor) Maximum(other Operand) *Tensor { return t.arithmetic(graph.Maximum, other) }

// Minimum returns the lesser of t and other, as Maximum does the greater.
func (t *Tensor) Minimum(other Operand) *Tensor { return t.arithmetic(graph.Minimum, other) }

// Clamp returns t held within [lo, hi]. A nil bound is no bound. At a bound, t
// gets the whole gradient.
func (t *Tensor) Clamp(lo, hi Operand) *Tensor {
	if lo != nil {
		t = choose("clamp", t.compare("clamp", graph.Less, lo, false), lo, t)
	}
	if hi != nil {
		t = choose("clamp", t.compare("clamp", graph.Less, hi, true), hi, t)
	}
	return t
}

// Neg returns -t. It panics for Bool.
func (t *Tensor) Neg() *Tensor {
	if t.DType() == Bool {
		checkOperands("neg", t).fail("cannot negate bools; use Not")
	}
	return apply(graph.Neg, nil, t)
}

// Abs returns |t|.
func (t *Tensor) Abs() *Tensor { return apply(graph.Abs, nil, t) }

// Sign returns 1 where t is positive, -1 where it is negative, and 0 elsewhere.
func (t *Tensor) Sign() *Tensor { return apply(graph.Sign, nil, t) }

// Square returns t².
func (t *Tensor) Square() *Tensor { return t.Mul(t) }

// Reciprocal returns 1/t.
func (t *Tensor) Reciprocal() *Tensor { return Full(t.real().DType(), 1).Div(t) }

// Floor returns the greatest integers that are at most t.
func (t *Tensor) Floor() *Tensor { return t.rounded(graph.Floor) }

// Round returns the nearest integers, with ties going to the even one.
func (t *Tensor) Round() *Tensor { return t.rounded(graph.Round) }

func (t *Tensor) rounded(op graph.Op) *Tensor {
	if !t.DType().IsFloat() {
		return t
	}
	return apply(op, nil, t)
}

// Sqrt returns √t.
func (t *Tensor) Sqrt() *Tensor { return apply(graph.Sqrt, nil, t.real()) }

// Rsqrt returns 1/√t.
func (t *Tensor) Rsqrt() *Tensor { return apply(graph.Rsqrt, nil, t.real()) }

// Exp returns eᵗ.
func (t *Tensor) Exp() *Tensor { return apply(graph.Exp, nil, t.real()) }

// Expm1 returns eᵗ-1, accurately for small t.
func (t *Tensor) Expm1() *Tensor {
	return t.precisely(func(x *Tensor) *Tensor {
		small := x.Abs().Less(1)
		half := Where(small, x, 0).Mul(0.5).Tanh()
		return Where(small, half.Mul(2).Div(half.Neg().Add(1)), x.Exp().Sub(1))
	})
}

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor { return apply(graph.Log, nil, t.real()) }

// Log2 returns the logarithm to base 2.
func (t *Tensor) Log2() *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return x.Log().Div(math.Ln2) })
}

// Log10 returns the logarithm to base 10.
func (t *Tensor) Log10() *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return x.Log().Div(math.Ln10) })
}

// Log1p returns log(1+t), accurately for small t.
func (t *Tensor) Log1p() *Tensor { return apply(graph.Log1p, nil, t.real()) }

// Sin returns the sine of t radians.
func (t *Tensor) Sin() *Tensor { return apply(graph.Sin, nil, t.real()) }

// Cos returns the cosine of t radians.
func (t *Tensor) Cos() *Tensor { return apply(graph.Cos, nil, t.real()) }

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor { return apply(graph.Tanh, nil, t.real()) }

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor { return apply(graph.Erf, nil, t.real()) }
