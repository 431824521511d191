// Package layout describes where the elements of a tensor are stored in a buffer:
// shapes, signed strides, and the views that change nothing else.
package layout

import (
	"math"
	"math/bits"
	"slices"
)

// MaxElements bounds the size of a tensor, so that byte counts and offsets
// never overflow.
const MaxElements = math.MaxInt >> 15

// Size returns the number of elements in shape, or math.MaxInt if that overflows.
func Size(shape []int) int {
	size := 1
	for _, n := range shape {
		hi, lo := bits.Mul(uint(size), uint(n))
		if hi != 0 || lo > math.MaxInt {
			lo = math.MaxInt
		}
		size = int(lo)
	}
	return size
}

// BroadcastShapes returns the shape that a and b both broadcast to under
// NumPy's rule, and whether there is one.
func BroadcastShapes(a, b []int) ([]int, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	if len(b) == 0 || slices.Equal(a, b) {
		return a, true
	}
	shape := slices.Clone(a)
	tail := shape[len(a)-len(b):]
	for i, n := range b {
		switch {
		case tail[i] == 1:
			tail[i] = n
		case n != 1 && n != tail[i]:
			return nil, false
		}
	}
	return shape, true
}

// With returns a copy of shape in which axis has the given size.
func With(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// Pick returns values[order[0]], values[order[1]], and so on.
func Pick(values, order []int) []int {
	picked := make([]int, len(order))
	for i, from := range order {
		picked[i] = values[from]
	}
	return picked
}

// Axes returns 0, 1, ..., rank-1.
func Axes(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// AxisLast returns the permutation that moves axis to the end.
func AxisLast(rank, axis int) []int {
	return append(slices.Delete(Axes(rank), axis, axis+1), axis)
}

// Inverse returns the permutation that undoes order.
func Inverse(order []int) []int {
	inverse := make([]int, len(order))
	for i, from := range order {
		inverse[from] = i
	}
	return inverse
}

// ForReduction returns the order of axes that makes shape [outer, length, inner],
// where length is the sorted axes to reduce. Trailing axes that are kept stay
// innermost only if they hold at least minInner elements.
func ForReduction(shape, axes []int, minInner int) (order []int, outer, length, inner int) {
	all, firstInner := Axes(len(shape)), len(shape)
	if after := slices.Max(axes) + 1; Size(shape[after:]) >= minInner {
		firstInner = after
	}
	kept := slices.DeleteFunc(slices.Clone(all[:firstInner]), func(axis int) bool { return slices.Contains(axes, axis) })
	return slices.Concat(kept, axes, all[firstInner:]), Size(Pick(shape, kept)), Size(Pick(shape, axes)), Size(shape[firstInner:])
}
