package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Reshape returns the same elements, in row-major order, with another shape. One
// size may be -1, for whatever fits. It copies only if strides cannot express
// the result.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	u, sizes := checkOperands("reshape", t), slices.Clone(shape)
	if free := slices.Index(sizes, -1); free >= 0 {
		sizes[free] = 1
		if rest := layout.Size(u.checkShape(sizes)); rest > 0 {
			sizes[free] = t.Size() / rest
		} else {
			u.fail("-1 is ambiguous in %v", slices.Clone(shape))
		}
	}
	if layout.Size(u.checkShape(sizes)) != t.Size() {
		u.fail("%d elements do not fill %v", t.Size(), slices.Clone(shape))
	}
	return t.reshape(sizes)
}

// reshape trusts its argument, and keeps it.
func (t *Tensor) reshape(shape []int) *Tensor {
	if slices.Equal(t.shape(), shape) {
		return t
	}
	return t.view(graph.Reshape, shape)
}

// Flatten merges the axes from first to last, both included, into one:
// Flatten(0, -1) gives a vector, and Flatten(1, -1) a row for each example.
func (t *Tensor) Flatten(first, last int) *Tensor {
	if t.Rank() == 0 {
		return t.reshape([]int{1}).Flatten(first, last)
	}
	first, last = t.axis("flatten", first), t.axis("flatten", last)
	if first > last {
		checkOperands("flatten", t).fail("axis %d comes after axis %d", first, last)
	}
	return t.reshape(slices.Replace(t.Shape(), first, last+1, layout.Size(t.shape()[first:last+1])))
}

// Squeeze removes the given axes or, if there are none, all of size 1. It panics
// if a given axis has another size.
func (t *Tensor) Squeeze(axes ...int) *Tensor {
	axes = t.axes("squeeze", axes)
	var shape []int
	for axis, n := range t.shape() {
		named := slices.Contains(axes, axis)
		if named && n != 1 {
			checkOperands("squeeze", t).fail("axis %d has size %d, not 1", axis, n)
		}
		if n != 1 || !named && len(axes) > 0 {
			shape = append(shape, n)
		}
	}
	return t.reshape(shape)
}

// Unsqueeze inserts an axis of size 1, which is the given axis of the result.
func (t *Tensor) Unsqueeze(axis int) *Tensor {
	return t.reshape(slices.Insert(t.Shape(), checkOperands("unsqueeze", t).axisOf(axis, t.Rank()+1), 1))
}

// Permute returns the view whose axis i is axis order[i] of t.
func (t *Tensor) Permute(order ...int) *Tensor {
	if u := checkOperands("permute", t); len(order) != t.Rank() {
		u.fail("%v does not list every axis", slices.Clone(order))
	}
	return t.permute(t.axes("permute", order))
}

func (t *Tensor) permute(order []int) *Tensor {
	if slices.IsSorted(order) {
		return t
	}
	return t.view(graph.Permute, layout.Pick(t.shape(), order), order...)
}

// Transpose swaps two axes.
func (t *Tensor) Transpose(a, b int) *Tensor {
	a, b = t.axis("transpose", a), t.axis("transpose", b)
	order := layout.Axes(t.Rank())
	order[a], order[b] = b, a
	return t.permute(order)
}

// T swaps the last two axes.
func (t *Tensor) T() *Tensor { return t.Transpose(-2, -1) }

// Broadcast returns the view that repeats t along new leading axes, and along its
// axes of size 1, to fill shape.
func (t *Tensor) Broadcast(shape ...int) *Tensor {
	return t.expand("broadcast", checkOperands("broadcast", t).checkShape(shape))
}

// BroadcastLeft returns the view that repeats t along new leading axes of the given sizes.
func (t *Tensor) BroadcastLeft(sizes ...int) *Tensor {
	return t.Broadcast(slices.Concat(sizes, t.shape())...)
}

func canBroadcast(from, to []int) bool {
	shape, ok := layout.BroadcastShapes(from, to)
	return ok && slices.Equal(shape, to)
}

func (t *Tensor) expand(op string, shape []int) *Tensor {
	if !canBroadcast(t.shape(), shape) {
		checkOperands(op, t).fail("cannot be broadcast to %v", shape)
	}
	return t.broadcast(shape)
}

// SumTo sums t down to a shape that broadcasts to t's. It is the transpose of Broadcast.
func (t *Tensor) SumTo(shape ...int) *Tensor {
	u := checkOperands("sum-to", t)
	shape = u.checkShape(shape)
	if !canBroadcast(shape, t.shape()) {
		u.fail("%v does not broadcast to that", shape)
	}
	axes, lead := []int{KeepDims}, t.Rank()-len(shape)
	for axis, n := range t.shape() {
		if n != 1 && (axis < lead || shape[axis-lead] == 1) {
			axes = append(axes, axis)
		}
	}
	if len(axes) == 1 {
		return t.reshape(shape)
	}
	return t.Sum(axes...).reshape(shape)
}

// Repeat tiles t counts[i] times along axis i, as NumPy's tile does. Extra counts
// add leading axes, and missing ones are taken as 1 on the left.
func (t *Tensor) Repeat(counts ...int) *Tensor {
	rank := max(t.Rank(), len(checkOperands("repeat", t).checkShape(counts)))
	pad := func(sizes []int) []int { return append(slices.Repeat([]int{1}, rank-len(sizes)), sizes...) }
	var spaced, tiled, merged []int
	for axis, n := range pad(t.shape()) {
		count := pad(counts)[axis]
		spaced, tiled, merged = append(spaced, 1, n), append(tiled, count, n), append(merged, layout.Size([]int{count, n}))
	}
	return t.reshape(spaced).broadcast(tiled).reshape(merged)
}

// RepeatInterleave repeats each element count times along axis, as NumPy's repeat does.
func (t *Tensor) RepeatInterleave(axis, count int) *Tensor {
	axis = t.axis("repeat-interleave", axis)
	spaced := t.Unsqueeze(axis + 1)
	return spaced.broadcast(checkOperands("repeat-interleave", t).checkShape(layout.With(spaced.shape(), axis+1, count))).Flatten(axis, axis+1)
}

// Contiguous returns t laid out in row-major order with no gaps. No operation
// needs that; it can speed up repeated use of a strided view.
func (t *Tensor) Contiguous() *Tensor { return apply(graph.Copy, nil, t) }
