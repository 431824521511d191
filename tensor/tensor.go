// Package tensor provides lazy, immutable n-dimensional arrays.
//
// An operation only records what to compute. Work happens when a value is read
// or [Eval] or [Commit] is called: all that is pending becomes one plan, which
// is fused, given memory and cached, so a loop compiles its body once.
//
// Shapes follow NumPy: operands broadcast, a negative axis counts from the end,
// a scalar has no axes, and an axis may be empty.
//
// # Errors
//
// Misuse of shapes, dtypes or devices panics at the call that made it with an
// [*Error], which keeps expressions chainable; [Catch] turns that into an error.
// Errors that depend on data, such as an index out of range or a lack of
// memory, are returned by the call that evaluates.
//
// # Promotion
//
// Two tensors combine in the type of the higher kind (bool, integer, float) and,
// within a kind, the wider, except that Float16 with BFloat16 gives Float32.
// A Go number takes the tensor's type if that can hold
// its kind; if not, an integer counts as Int64 and a float as Float32.
// Functions of real numbers, such as Exp and Div, take integers as Float32.
// The half types are accumulated in Float32.
package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// A Tensor is an array whose shape and dtype are known at once, and whose
// elements are computed when they are needed. It never changes, and is safe to
// share between goroutines.
type Tensor graph.Node

func (t *Tensor) node() *graph.Node { return (*graph.Node)(t) }

// shape must not be modified.
func (t *Tensor) shape() []int { return t.node().Shape() }

// Shape returns the size of each axis.
func (t *Tensor) Shape() []int { return append([]int{}, t.shape()...) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.shape()) }

// Dim returns the size of one axis.
func (t *Tensor) Dim(axis int) int { return t.shape()[t.axis("dim", axis)] }

// Size returns the number of elements.
func (t *Tensor) Size() int { return layout.Size(t.shape()) }

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return t.node().DType() }

// Detach returns t as a constant: no gradient flows back through the result.
func (t *Tensor) Detach() *Tensor { return t.view(graph.Detach, t.shape()) }

// RequireGrad returns t as a tensor that gradients can be taken with respect
// to. What is computed from it keeps its history when it is evaluated.
func (t *Tensor) RequireGrad() *Tensor {
	t.needFloat("require-grad")
	return (*Tensor)(graph.Apply(graph.Watch, nil, t.node()).MakeOrigin())
}

// apply builds a primitive whose result type follows from its inputs.
func apply(op graph.Op, ints []int, inputs ...*Tensor) *Tensor {
	sameDevice(op.String(), inputs...)
	return (*Tensor)(graph.Apply(op, ints, slices.Clone(graph.Recast[graph.Node](inputs))...))
}

// call applies a fused operation.
func call[O fused.Op, In, Out any](definition *fused.Definition[O, In, Out], op O, in In) Out {
	given := slices.DeleteFunc(fused.List[*Tensor](in), func(t *Tensor) bool { return t == nil })
	sameDevice(op.Name(), given...)
	return definition.Apply(op, in)
}

// view builds a view. One of plain data gets its value at once, so that its
// offset is no part of any plan.
func (t *Tensor) view(op graph.Op, shape []int, ints ...int) *Tensor {
	n := graph.New(op, t.DType(), shape, ints, t.node())
	if value := t.node().Value(); value != nil && value.Storage.Owner == nil && layout.Size(shape) <= layout.MaxElements {
		if l, ok := n.View(value.Layout); ok {
			n.SetValue(&graph.Value{Storage: value.Storage, Layout: l})
			n.Forget()
		}
	}
	return (*Tensor)(n)
}
