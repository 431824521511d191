package layout

import "slices"

// Permute returns the view whose axis i is axis order[i] of l.
func (l Layout) Permute(order []int) Layout {
	return Layout{Pick(l.Shape, order), Pick(l.Strides, order), l.Offset}
}

// Broadcast returns the view that repeats l along new leading axes and along
// its axes of size 1.
func (l Layout) Broadcast(shape []int) Layout {
	strides := make([]int, len(shape))
	lead := len(shape) - len(l.Shape)
	for i, n := range l.Shape {
		if n != 1 {
			strides[lead+i] = l.Strides[i]
		}
	}
	return Layout{shape, strides, l.Offset}
}

// Slice returns the view of count elements along axis, at start, start+step, ….
func (l Layout) Slice(axis, start, step, count int) Layout {
	return Layout{
		Shape:   With(l.Shape, axis, count),
		Strides: With(l.Strides, axis, l.Strides[axis]*step),
		Offset:  l.Offset + start*l.Strides[axis],
	}
}

// WindowCount returns how many windows fit in length elements.
func WindowCount(length, size, step, dilation int) int {
	return (length-(size-1)*dilation-1)/step + 1
}

// Windows returns the view in which axis becomes two: the first walks the
// elements of a sliding window, dilation apart, and the second the windows,
// step apart.
func (l Layout) Windows(axis, size, step, dilation int) Layout {
	view := l.Slice(axis, 0, step, WindowCount(l.Shape[axis], size, step, dilation))
	view.Shape = slices.Insert(view.Shape, axis, size)
	view.Strides = slices.Insert(view.Strides, axis, l.Strides[axis]*dilation)
	return view
}

// Index returns the view at position i of axis, without that axis.
func (l Layout) Index(axis, i int) Layout {
	view := l.Slice(axis, i, 1, 1)
	view.Shape = slices.Delete(view.Shape, axis, axis+1)
	view.Strides = slices.Delete(view.Strides, axis, axis+1)
	return view
}

// Reshape returns the view with the given shape, which has as many elements as
// l, and whether strides can express it.
func (l Layout) Reshape(shape []int) (Layout, bool) {
	if l.IsDense() {
		view := Dense(shape)
		view.Offset = l.Offset
		return view, true
	}
	// Each collapsed axis is one evenly spaced run. New axes may divide a run,
	// but none can span two.
	runs := l.Collapse()
	strides := make([]int, len(shape))
	run, covered := len(runs.Shape)-1, 1
	for i, n := range slices.Backward(shape) {
		if n == 1 {
			continue
		}
		strides[i] = runs.Strides[run] * covered
		covered *= n
		if runs.Shape[run]%covered != 0 {
			return Layout{}, false
		}
		if covered == runs.Shape[run] {
			run, covered = run-1, 1
		}
	}
	return Layout{shape, strides, l.Offset}, true
}
