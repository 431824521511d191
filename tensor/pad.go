package tensor

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Pad extends axis with value: before elements at its start, and after at its end.
func (t *Tensor) Pad(axis, before, after int, value Operand) *Tensor {
	axis = t.padded("pad", axis, before, after, math.MaxInt)
	if before == 0 && after == 0 {
		return t
	}
	border := func(n int) *Tensor { return Full(t.DType(), value, layout.With(t.shape(), axis, n)...) }
	return Cat(axis, border(before), t, border(after))
}

// PadReflect extends axis with its mirror image, in which the end elements are not repeated.
// It panics unless the padding is shorter than the axis.
func (t *Tensor) PadReflect(axis, before, after int) *Tensor {
	n := t.Dim(t.axis("pad-reflect", axis))
	axis = t.padded("pad-reflect", axis, before, after, n-1)
	return Cat(axis, t.Narrow(axis, 1, before).Flip(axis), t, t.Narrow(axis, n-1-after, after).Flip(axis))
}

// PadReplicate extends axis with copies of its end elements.
func (t *Tensor) PadReplicate(axis, before, after int) *Tensor {
	axis = t.padded("pad-replicate", axis, before, after, math.MaxInt)
	border := func(end, n int) *Tensor {
		return t.narrow("pad-replicate", axis, end, 1).Broadcast(layout.With(t.shape(), axis, n)...)
	}
	return Cat(axis, border(0, before), t, border(-1, after))
}

// padded checks the amounts of padding, and returns the axis counted from 0.
func (t *Tensor) padded(op string, axis, before, after, most int) int {
	axis = t.axis(op, axis)
	if min(before, after) < 0 {
		checkOperands(op, t).fail("padding of %d and %d is negative", before, after)
	}
	if max(before, after) > most {
		checkOperands(op, t).fail("padding of %d and %d must be shorter than axis %d", before, after, axis)
	}
	return axis
}
