package tensor

import "github.com/scree-ml/scree/internal/compiler/graph"

// An Order is a direction to sort in.
type Order bool

// The orders. NaN counts as greater than any number.
const (
	Ascending  Order = false
	Descending Order = true
)

// ArgSort returns the indices that sort t along axis. Equal elements keep their order.
func (t *Tensor) ArgSort(axis int, order Order) *Tensor {
	ints := []int{t.axis("argsort", axis), 0}
	if order == Descending {
		ints[1] = 1
	}
	return apply(graph.ArgSort, ints, t)
}

// Sort returns t sorted along axis, and the indices that ArgSort gives.
func (t *Tensor) Sort(axis int, order Order) (values, indices *Tensor) {
	indices = t.ArgSort(t.axis("sort", axis), order)
	return t.Gather(axis, indices), indices
}

// TopK returns the k greatest elements along axis, greatest first, and their
// indices. It panics if there are fewer.
func (t *Tensor) TopK(axis, k int) (values, indices *Tensor) {
	axis = t.axis("top-k", axis)
	if k < 0 || k > t.Dim(axis) {
		checkOperands("top-k", t).fail("cannot take %d elements along axis %d", k, axis)
	}
	indices = t.ArgSort(axis, Descending).Narrow(axis, 0, k)
	return t.Gather(axis, indices), indices
}
