package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

func (t *Tensor) compare(name string, op graph.Op, other Operand, swap bool) *Tensor {
	x, y := operandOf(name, t), operandOf(name, other)
	d := promote(x, y)
	a, b := x.as(d), y.as(d)
	if _, ok := layout.BroadcastShapes(a.shape(), b.shape()); swap && ok { // a misuse keeps the user's order
		a, b = b, a
	}
	return elementwise(name, op, a, b)
}

// Equal returns t == other, as Bool.
func (t *Tensor) Equal(other Operand) *Tensor { return t.compare("equal", graph.Equal, other, false) }

// NotEqual returns t != other, as Bool.
func (t *Tensor) NotEqual(other Operand) *Tensor {
	return t.compare("not-equal", graph.NotEqual, other, false)
}

// Less returns t < other, as Bool.
func (t *Tensor) Less(other Operand) *Tensor { return t.compare("less", graph.Less, other, false) }

// LessEqual returns t <= other, as Bool.
func (t *Tensor) LessEqual(other Operand) *Tensor {
	return t.compare("less-equal", graph.LessEqual, other, false)
}

// Greater returns t > other, as Bool.
func (t *Tensor) Greater(other Operand) *Tensor { return t.compare("greater", graph.Less, other, true) }

// GreaterEqual returns t >= other, as Bool.
func (t *Tensor) GreaterEqual(other Operand) *Tensor {
	return t.compare("greater-equal", graph.LessEqual, other, true)
}

// IsNaN returns where t is NaN.
func (t *Tensor) IsNaN() *Tensor { return t.NotEqual(t) }

// IsInf returns where t is infinite, of either sign.
func (t *Tensor) IsInf() *Tensor { return t.Abs().Equal(math.Inf(1)) }

func (t *Tensor) logical(name string, op graph.Op, other Operand) *Tensor {
	return elementwise(name, op, t.Cast(Bool), operandOf(name, other).as(Bool))
}

// And returns where both t and other are not zero.
func (t *Tensor) And(other Operand) *Tensor { return t.logical("and", graph.Minimum, other) }

// Or returns where t or other is not zero.
func (t *Tensor) Or(other Operand) *Tensor { return t.logical("or", graph.Maximum, other) }

// Xor returns where exactly one of t and other is not zero.
func (t *Tensor) Xor(other Operand) *Tensor { return t.logical("xor", graph.NotEqual, other) }

// Not returns where t is zero.
func (t *Tensor) Not() *Tensor { return t.Equal(false) }

// Where returns x where the Bool tensor condition is true, and y elsewhere.
func Where(condition *Tensor, x, y Operand) *Tensor { return choose("where", condition, x, y) }

// MaskFill returns t with value wherever the Bool tensor mask is true. It panics
// unless the mask broadcasts to t's shape.
func (t *Tensor) MaskFill(mask *Tensor, value Operand) *Tensor {
	checkOperands("mask-fill", t, mask)
	return choose("mask-fill", mask.expand("mask-fill", t.shape()), operandOf("mask-fill", value).as(t.DType()), t)
}

func choose(name string, condition *Tensor, yes, no Operand) *Tensor {
	condition.needBool(checkOperands(name, condition))
	x, y := operandOf(name, yes), operandOf(name, no)
	d := promote(x, y)
	return elementwise(name, graph.Where, condition, x.as(d), y.as(d))
}
