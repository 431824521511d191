package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Gather picks elements along axis: for axis 1, result[i][j] = t[i][index[i][j]].
// The index has t's rank, and their other axes broadcast. An index that is
// negative or too large is a [*backend.IndexError] on evaluation.
func (t *Tensor) Gather(axis int, index *Tensor) *Tensor {
	u := checkOperands("gather", t, index)
	axis = u.axisOf(axis, t.Rank())
	shape := u.alongAxis(axis, t, index)
	table := t.broadcast(layout.With(shape, axis, t.Dim(axis)))
	return apply(graph.Gather, []int{axis}, table, index.asIndex(u).broadcast(shape))
}

// alongAxis returns the shape that index has once its other axes are broadcast with t's.
func (u opCheck) alongAxis(axis int, t, index *Tensor) []int {
	shape, ok := layout.BroadcastShapes(layout.With(t.shape(), axis, 1), index.shape())
	if !ok || index.Rank() != t.Rank() {
		u.fail("the index must match the tensor on every axis but %d", axis)
	}
	return shape
}

// ScatterAdd returns t with source added at the elements that Gather would pick.
// Repeated indices add up. The source is broadcast to the shape of the index.
func (t *Tensor) ScatterAdd(axis int, index *Tensor, source Operand) *Tensor {
	terms := operandOf("scatter-add", source).as(t.DType())
	u := checkOperands("scatter-add", t, index, terms)
	axis = u.axisOf(axis, t.Rank())
	shape := layout.With(t.shape(), axis, u.alongAxis(axis, t, index)[axis])
	if !canBroadcast(index.shape(), shape) || !canBroadcast(terms.shape(), shape) {
		u.fail("the index and source must broadcast to %v", shape)
	}
	index = index.asIndex(u).broadcast(shape)
	return apply(graph.ScatterAdd, []int{axis}, t.summable(), index, terms.summable().broadcast(shape)).CastLike(t)
}

// IndexSelect picks whole slices along axis, as NumPy's take does: that axis is
// replaced by the axes of index. With axis 0 it looks up embeddings.
func (t *Tensor) IndexSelect(axis int, index *Tensor) *Tensor {
	u := checkOperands("index-select", t, index)
	axis = u.axisOf(axis, t.Rank())
	return t.Gather(axis, t.spread(axis, index.asIndex(u))).reshape(slices.Replace(t.Shape(), axis, axis+1, index.shape()...))
}

// IndexAdd returns t with the slices of source added at the positions along axis
// that the vector index gives.
func (t *Tensor) IndexAdd(axis int, index, source *Tensor) *Tensor {
	u := checkOperands("index-add", t, index, source)
	axis = u.axisOf(axis, t.Rank())
	if index.Rank() != 1 || !slices.Equal(source.shape(), layout.With(t.shape(), axis, index.Size())) {
		u.fail("needs a vector of indices and one slice of the source for each")
	}
	return t.ScatterAdd(axis, t.spread(axis, index.asIndex(u)), source)
}

// spread lays all of index along one of t's axes.
func (t *Tensor) spread(axis int, index *Tensor) *Tensor {
	return index.reshape(layout.With(slices.Repeat([]int{1}, t.Rank()), axis, index.Size()))
}
