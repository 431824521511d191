package tensor

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// End is the stop of a slice that runs to the end in the direction of its step.
const End = math.MaxInt

// A span is count elements along axis: start, start+step, ….
type span struct{ axis, start, step, count int }

// span resolves a slice as Python does.
func (t *Tensor) span(op string, axis, start, stop, step int) span {
	axis = t.axis(op, axis)
	if step == 0 {
		checkOperands(op, t).fail("the step is zero")
	}
	n := t.Dim(axis)
	step = min(max(step, -n-1), n+1)
	first, last := 0, n // the bounds that start and stop are held to
	if step < 0 {
		first, last = -1, n-1
	}
	place := func(i int) int {
		if i < 0 {
			i += n
		}
		return min(max(i, first), last)
	}
	if step < 0 && stop == End {
		stop = math.MinInt
	}
	start, stop = place(start), place(stop)
	if (stop-start > 0) != (step > 0) || stop == start {
		return span{axis, 0, 1, 0}
	}
	return span{axis, start, step, (stop-start-step/max(step, -step))/step + 1}
}

func (t *Tensor) slice(s span) *Tensor {
	if s.step == 1 && s.count == t.Dim(s.axis) {
		return t
	}
	return t.view(graph.Slice, layout.With(t.shape(), s.axis, s.count), s.axis, s.start, s.step)
}

// Slice returns the view start:stop:step along axis, as in Python: negative
// bounds count from the end, bounds past an end are held to it, and a negative
// step goes backwards. It panics if step is zero.
func (t *Tensor) Slice(axis, start, stop, step int) *Tensor {
	return t.slice(t.span("slice", axis, start, stop, step))
}

// SetSlice returns t with the elements that Slice would select replaced by value,
// which is broadcast to their shape. It does not change t.
func (t *Tensor) SetSlice(axis, start, stop, step int, value Operand) *Tensor {
	s := t.span("set-slice", axis, start, stop, step)
	source := operandOf("set-slice", value).as(t.DType()).expand("set-slice", layout.With(t.shape(), s.axis, s.count))
	return apply(graph.SetSlice, []int{s.axis, s.start, s.step}, t, source)
}

// Narrow returns the view of length elements along axis from start, which may
// count from the end. It panics if they are not all there.
func (t *Tensor) Narrow(axis, start, length int) *Tensor {
	return t.narrow("narrow", axis, start, length)
}

func (t *Tensor) narrow(op string, axis, start, length int) *Tensor {
	axis = t.axis(op, axis)
	n, first := t.Dim(axis), start
	if first < 0 {
		first += n
	}
	if first < 0 || length < 0 || length > n-first {
		checkOperands(op, t).fail("%d elements from index %d are out of range for axis %d", length, start, axis)
	}
	return t.slice(span{axis, first, 1, length})
}

// Index returns the view at position i of axis, without that axis. A negative i
// counts from the end.
func (t *Tensor) Index(axis, i int) *Tensor { return t.narrow("index", axis, i, 1).Squeeze(axis) }

// Flip returns the view that reverses the given axes, or all if there are none.
func (t *Tensor) Flip(axes ...int) *Tensor {
	if len(axes) == 0 {
		axes = layout.Axes(t.Rank())
	}
	for _, axis := range t.axes("flip", axes) {
		t = t.Slice(axis, -1, End, -1)
	}
	return t
}

// Split returns consecutive views along axis with the given sizes. It panics
// unless they add up to the axis.
func (t *Tensor) Split(axis int, sizes ...int) []*Tensor {
	parts, start := make([]*Tensor, len(sizes)), 0
	for i, size := range sizes {
		parts[i] = t.narrow("split", axis, start, size)
		start += size
	}
	if start != t.Dim(t.axis("split", axis)) {
		checkOperands("split", t).fail("sizes %v do not add up to axis %d", slices.Clone(sizes), axis)
	}
	return parts
}

// Chunk splits t along axis into count views, as NumPy's array_split does: if
// they cannot be equal, the first ones are longer by one.
func (t *Tensor) Chunk(axis, count int) []*Tensor {
	n := t.Dim(t.axis("chunk", axis))
	if count <= 0 || count > max(n, 1<<16) {
		checkOperands("chunk", t).fail("cannot make %d chunks", count)
	}
	return t.Split(axis, slices.Concat(slices.Repeat([]int{n/count + 1}, n%count), slices.Repeat([]int{n / count}, count-n%count))...)
}

// Cat joins tensors along axis. It panics unless their other axes agree.
func Cat(axis int, tensors ...*Tensor) *Tensor {
	return checkOperands("cat", tensors...).cat(axis, tensors)
}

func (u opCheck) cat(axis int, tensors []*Tensor) *Tensor {
	if len(tensors) == 0 {
		u.fail("there are no tensors")
	}
	first, d := tensors[0], Bool
	axis = u.axisOf(axis, first.Rank())
	for _, t := range tensors {
		if t.Rank() != first.Rank() || !slices.Equal(layout.With(t.shape(), axis, 0), layout.With(first.shape(), axis, 0)) {
			u.fail("the shapes do not agree apart from axis %d", axis)
		}
		d = dtype.Promote(d, t.DType())
	}
	parts := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		parts[i] = t.Cast(d)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return apply(graph.Concat, []int{axis}, parts...)
}

// Stack joins tensors of one shape along a new axis.
func Stack(axis int, tensors ...*Tensor) *Tensor {
	u := checkOperands("stack", tensors...)
	parts := make([]*Tensor, len(tensors))
	for i, t := range tensors {
		parts[i] = t.Unsqueeze(u.axisOf(axis, t.Rank()+1))
	}
	return u.cat(axis, parts)
}

// Roll moves the elements along axis forward by shift, and any that pass the end to the start.
func (t *Tensor) Roll(axis, shift int) *Tensor {
	n := t.Dim(t.axis("roll", axis))
	if n == 0 {
		return t
	}
	shift = (shift%n + n) % n
	return Cat(axis, t.Narrow(axis, n-shift, shift), t.Narrow(axis, 0, n-shift))
}
