package tensor

import (
	"math"
	"reflect"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// An Operand is a [*Tensor], a [*Variable], or a Go number or bool.
//
// Go numbers are inputs of a plan and not part of it, so one that changes at
// every step, such as a learning rate, causes no new plan.
type Operand = any

// An operand is a tensor or else a Go scalar, which has no type of its own yet.
type operand struct {
	tensor  *Tensor
	kind    DType // of a scalar: Bool, Int64 or Float32
	float   float64
	integer int64
}

func operandOf(op string, x Operand) operand {
	switch x := x.(type) {
	case *Tensor:
		checkOperands(op, x)
		return operand{tensor: x}
	case *Variable:
		if x != nil {
			return operand{tensor: x.Value()}
		}
		checkOperands(op, nil)
	}
	switch v := reflect.ValueOf(x); {
	case v.CanFloat():
		return operand{kind: Float32, float: v.Float()}
	case v.CanInt():
		return operand{kind: Int64, integer: v.Int(), float: float64(v.Int())}
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return operand{kind: Int64, integer: int64(v.Uint()), float: float64(v.Uint())}
	case v.Kind() == reflect.Bool && v.Bool():
		return operand{kind: Bool, integer: 1, float: 1}
	case v.Kind() == reflect.Bool:
		return operand{kind: Bool}
	}
	panic(&Error{Op: op, Reason: "an operand must be a tensor, a variable, or a number that fits int64 or float64"})
}

// tensorOf returns an operand with the type that it has on its own.
func tensorOf(op string, x Operand) *Tensor {
	o := operandOf(op, x)
	if o.tensor != nil {
		return o.tensor
	}
	return o.as(o.kind)
}

func (o operand) as(d DType) *Tensor {
	switch {
	case o.tensor != nil:
		return o.tensor.Cast(d)
	case o.kind == Float32:
		return (*Tensor)(graph.NewConstant(d, dtype.FromFloat(d, o.float)))
	}
	return (*Tensor)(graph.NewConstant(d, dtype.FromInt(d, o.integer)))
}

// fits reports whether a scalar can take type d.
func (o operand) fits(d DType) bool {
	if d.IsFloat() || o.kind == Bool {
		return true
	}
	return o.kind == Int64 && d != Bool && dtype.FromInt(d, o.integer).Float(d) == o.float
}

// promote returns the type in which operands combine.
func promote(operands ...operand) DType {
	d := Bool
	for _, o := range operands {
		if o.tensor != nil {
			d = dtype.Promote(d, o.tensor.DType())
		}
	}
	for _, o := range operands {
		if o.tensor == nil && !o.fits(d) {
			d = o.kind
		}
	}
	return d
}

// elementwise broadcasts the inputs against each other and applies op.
func elementwise(name string, op graph.Op, inputs ...*Tensor) *Tensor {
	var shape []int
	for _, in := range inputs {
		var ok bool
		shape, ok = layout.BroadcastShapes(shape, in.shape())
		if !ok {
			checkOperands(name, inputs...).fail("the shapes do not broadcast")
		}
	}
	sameDevice(name, inputs...)
	nodes := make([]*graph.Node, len(inputs))
	for i, in := range inputs {
		nodes[i] = in.broadcast(shape).node()
	}
	return (*Tensor)(graph.Apply(op, nil, nodes...))
}

// broadcast trusts that t can take the shape.
func (t *Tensor) broadcast(shape []int) *Tensor {
	if slices.Equal(t.shape(), shape) {
		return t
	}
	return t.view(graph.Broadcast, shape)
}
