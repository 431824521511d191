package tensor

import (
	"math/bits"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
)

// Eval computes the tensors in one plan, so that they share their common work,
// and keeps their values. It changes no gradient.
func Eval(tensors ...*Tensor) error { return Commit(nil, tensors...) }

// Clone evaluates t and returns it, with a value that no later update of a
// variable can take away. If evaluation fails, the result is a tensor that gives
// that error whenever it is evaluated.
func (t *Tensor) Clone() *Tensor {
	checkOperands("clone", t)
	if err := eval.Keep(t.node()); err != nil {
		return Where((*Tensor)(eval.NewFailure(graph.Type{DType: Bool}, nil, err)), t, t)
	}
	return t
}

// ToSlice evaluates t and returns a copy of its elements in row-major order,
// cast to T.
func ToSlice[T Element](t *Tensor) ([]T, error) {
	checkOperands("to-slice", t)
	if err := eval.Keep(t.node()); err != nil {
		return nil, err
	}
	widened := t.DType().IsFloat() && dtypeOf[T]() == Float64 && t.Size() == 1 // as a loss is, which is not worth a plan
	stored := t.Detach()
	if !widened {
		stored = stored.Cast(dtypeOf[T]())
	}
	bytes, release, err := eval.Borrow(stored.node())
	if err != nil {
		return nil, err
	}
	defer release()
	values := make([]T, t.Size())
	if widened {
		var element [1]dtype.Scalar
		copy(dtype.Bytes(element[:]), bytes)
		dtype.View[float64](dtype.Bytes(values))[0] = element[0].Float(t.DType())
	} else if ints, ok := any(values).([]int); ok && bits.UintSize < 64 {
		for i, v := range dtype.View[int64](bytes) {
			ints[i] = int(v)
		}
	} else {
		copy(dtype.Bytes(values), bytes)
	}
	return values, nil
}

// Item evaluates t and returns its only element, cast to T. It panics if t has
// any other number of elements.
func Item[T Element](t *Tensor) (T, error) {
	if u := checkOperands("item", t); t.Size() != 1 {
		u.fail("needs exactly one element")
	}
	values, err := ToSlice[T](t)
	if err != nil {
		return *new(T), err
	}
	return values[0], nil
}

func nodesOf(tensors []*Tensor) []*graph.Node { return graph.Recast[graph.Node](tensors) }
