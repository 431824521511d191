package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// MatMul returns the matrix product over the last two axes, as NumPy's matmul
// does: the other axes broadcast, and a vector is a row on the left and a column
// on the right. Transposed operands are not copied, and a matrix that does not
// change is packed once for all its products with a few rows.
func (t *Tensor) MatMul(other Operand) *Tensor {
	a, b := t, tensorOf("matmul", other)
	u := checkOperands("matmul", a, b)
	if a.Rank() == 0 || b.Rank() == 0 {
		u.fail("a scalar is not a matrix")
	}
	var matrixShape []int
	if a.Rank() == 1 {
		a = a.Unsqueeze(0)
	} else {
		matrixShape = append(matrixShape, a.Dim(-2))
	}
	if b.Rank() == 1 {
		b = b.Unsqueeze(1)
	} else {
		matrixShape = append(matrixShape, b.Dim(-1))
	}
	depth := a.Dim(-1)
	if depth != b.Dim(-2) {
		u.fail("inner sizes %d and %d differ", depth, b.Dim(-2))
	}
	batchOf := func(x *Tensor) []int { return x.shape()[:x.Rank()-2] }
	batch, ok := layout.BroadcastShapes(batchOf(a), batchOf(b))
	if !ok {
		u.fail("the batch axes do not broadcast")
	}

	d := dtype.Promote(a.DType(), b.DType())
	a, b = a.Cast(d), b.Cast(d)
	if !d.IsFloat() {
		a, b = a.Cast(Int64), b.Cast(Int64)
	}
	if layout.Size(batchOf(b)) == 1 { // one tall product beats many small ones
		a, b = a.reshape([]int{layout.Size(a.shape()[:a.Rank()-1]), depth}), b.reshape([]int{depth, b.Dim(-1)})
	} else {
		a, b = a.broadcast(slices.Concat(batch, []int{a.Dim(-2), depth})), b.broadcast(slices.Concat(batch, []int{depth, b.Dim(-1)}))
	}
	return apply(graph.MatMul, nil, a, b).Cast(d).reshape(slices.Concat(batch, matrixShape))
}
