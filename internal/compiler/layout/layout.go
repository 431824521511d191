package layout

import "slices"

// A Layout places element (i₀, i₁, …) at Offset + Σ iₖ·Strides[k], counted in
// elements. Its slices are never modified, so layouts may share them.
type Layout struct {
	Shape   []int
	Strides []int
	Offset  int
}

// Dense returns the row-major layout of shape.
func Dense(shape []int) Layout {
	strides := make([]int, len(shape))
	step := 1
	for i, n := range slices.Backward(shape) {
		strides[i] = step
		step *= n
	}
	return Layout{Shape: shape, Strides: strides}
}

// Size returns the number of elements.
func (l Layout) Size() int { return Size(l.Shape) }

// IsDense reports whether the elements are in row-major order with no gaps.
func (l Layout) IsDense() bool {
	step := 1
	for i, n := range slices.Backward(l.Shape) {
		if n != 1 && l.Strides[i] != step {
			return l.Size() == 0
		}
		step *= n
	}
	return true
}

// IsUniform reports whether all elements share one place.
func (l Layout) IsUniform() bool {
	for i, n := range l.Shape {
		if n > 1 && l.Strides[i] != 0 {
			return false
		}
	}
	return true
}

// Equal reports whether l and m put every element in the same place.
func (l Layout) Equal(m Layout) bool {
	if l.Offset != m.Offset || !slices.Equal(l.Shape, m.Shape) {
		return false
	}
	for i, n := range l.Shape {
		if n > 1 && l.Strides[i] != m.Strides[i] {
			return false
		}
	}
	return true
}

// Span returns the half-open range of places that the layout touches.
func (l Layout) Span() (lo, hi int) {
	if l.Size() == 0 {
		return 0, 0
	}
	lo, hi = l.Offset, l.Offset+1
	for i, n := range l.Shape {
		reach := (n - 1) * l.Strides[i]
		lo, hi = lo+min(reach, 0), hi+max(reach, 0)
	}
	return lo, hi
}

// At returns the place of the element that is index-th in row-major order.
func (l Layout) At(index int) int {
	place := l.Offset
	for i := len(l.Shape) - 1; index > 0; i-- {
		place += index % l.Shape[i] * l.Strides[i]
		index /= l.Shape[i]
	}
	return place
}

// Leading returns the layout of the first rank axes, at index 0 of the rest.
func (l Layout) Leading(rank int) Layout {
	return Layout{l.Shape[:rank], l.Strides[:rank], l.Offset}
}

// Distinct returns the layout without the repeats that broadcasting adds.
func (l Layout) Distinct() Layout {
	l.Shape = slices.Clone(l.Shape)
	for i, stride := range l.Strides {
		if stride == 0 {
			l.Shape[i] = min(l.Shape[i], 1)
		}
	}
	return l
}

// Collapse returns a layout with the same row-major order of places and as few
// axes as possible, but at least one.
func (l Layout) Collapse() Layout {
	out := Layout{Offset: l.Offset}
	for i, n := range l.Shape {
		last := len(out.Shape) - 1
		switch {
		case n == 1:
		case last >= 0 && out.Strides[last] == n*l.Strides[i]:
			out.Shape[last] *= n
			out.Strides[last] = l.Strides[i]
		default:
			out.Shape = append(out.Shape, n)
			out.Strides = append(out.Strides, l.Strides[i])
		}
	}
	if len(out.Shape) == 0 {
		out.Shape, out.Strides = []int{1}, []int{1}
	}
	return out
}
