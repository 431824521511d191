package tensor

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// KeepDims is given among the axes of a reduction to leave the reduced axes in the
// result with size 1:
//
//	x.Sub(x.Mean(-1, tensor.KeepDims))
//
// A reduction that is given no other axes reduces them all.
const KeepDims = math.MinInt

// A reduction is the axes that a call reduces, in order, and the shape that it returns.
type reduction struct {
	opCheck
	axes  []int
	shape []int
	count int // of the elements that make each result
}

func (t *Tensor) reduction(op string, axes []int) reduction {
	r := reduction{opCheck: checkOperands(op, t)}
	keep := slices.Contains(axes, KeepDims)
	r.axes = t.axes(op, slices.DeleteFunc(slices.Clone(axes), func(axis int) bool { return axis == KeepDims }))
	if len(r.axes) == 0 {
		r.axes = layout.Axes(t.Rank())
	}
	slices.Sort(r.axes)
	r.count = layout.Size(layout.Pick(t.shape(), r.axes))
	for axis, n := range t.shape() {
		switch {
		case !slices.Contains(r.axes, axis):
			r.shape = append(r.shape, n)
		case keep:
			r.shape = append(r.shape, 1)
		}
	}
	return r
}

// keeping reduces x, which has the operand's shape, and keeps the axes.
func (r reduction) keeping(op graph.Op, x *Tensor) *Tensor {
	if r.count == 1 {
		return x
	}
	return apply(op, r.axes, x)
}

func (r reduction) mean(x *Tensor) *Tensor { return r.keeping(graph.Sum, x).Div(r.count) }

func (r reduction) needElements() {
	if r.count == 0 {
		r.fail("there are no elements along axes %v", r.axes)
	}
}

// Sum returns the sum over axes. Integers and bools sum as Int64.
func (t *Tensor) Sum(axes ...int) *Tensor {
	r := t.reduction("sum", axes)
	return r.keeping(graph.Sum, t.summable()).asSumOf(t).reshape(r.shape)
}

// Prod returns the product over axes. Integers and bools multiply as Int64.
func (t *Tensor) Prod(axes ...int) *Tensor {
	r, x := t.reduction("prod", axes), t.summable()
	for _, axis := range r.axes {
		// Multiplying by halves needs no primitive, and has the right gradient at zeros.
		for n := x.Dim(axis); n != 1; n = x.Dim(axis) {
			half := max((n+1)/2, 1)
			halves := x.Pad(axis, 0, 2*half-n, 1).Chunk(axis, 2)
			x = halves[0].Mul(halves[1])
		}
	}
	return x.asSumOf(t).reshape(r.shape)
}

// asSumOf casts a sum back to the type of its terms, if they are floats.
func (t *Tensor) asSumOf(terms *Tensor) *Tensor {
	if terms.DType().IsFloat() {
		return t.CastLike(terms)
	}
	return t
}

// Mean returns the mean over axes.
func (t *Tensor) Mean(axes ...int) *Tensor {
	r := t.reduction("mean", axes)
	return t.precisely(r.mean).reshape(r.shape)
}

// Var returns the variance over axes, dividing by the count as NumPy does.
func (t *Tensor) Var(axes ...int) *Tensor { return t.variance(0, axes) }

// SampleVar returns the variance over axes, dividing by one less than the count
// as PyTorch does.
func (t *Tensor) SampleVar(axes ...int) *Tensor { return t.variance(1, axes) }

func (t *Tensor) variance(correction int, axes []int) *Tensor {
	r := t.reduction("var", axes)
	return t.precisely(func(x *Tensor) *Tensor {
		return r.keeping(graph.Sum, x.Sub(r.mean(x)).Square()).Div(max(r.count-correction, 0))
	}).reshape(r.shape)
}

// Max returns the greatest element over axes, or NaN if there is one. Ties share
// the gradient evenly. It panics if there are no elements.
func (t *Tensor) Max(axes ...int) *Tensor { return t.extreme(graph.Max, axes) }

// Min returns the least element over axes, as Max does the greatest.
func (t *Tensor) Min(axes ...int) *Tensor { return t.extreme(graph.Min, axes) }

func (t *Tensor) extreme(op graph.Op, axes []int) *Tensor {
	r := t.reduction(op.String(), axes)
	r.needElements()
	return r.keeping(op, t).reshape(r.shape)
}

// ArgMax returns the index of the first greatest element, or first NaN. Over
// several axes it is the row-major index among them. It panics if there are no
// elements.
func (t *Tensor) ArgMax(axes ...int) *Tensor { return t.argExtreme(graph.ArgMax, axes) }

// ArgMin returns the index of the first least element, as ArgMax does the greatest.
func (t *Tensor) ArgMin(axes ...int) *Tensor { return t.argExtreme(graph.ArgMin, axes) }

func (t *Tensor) argExtreme(op graph.Op, axes []int) *Tensor {
	r := t.reduction(op.String(), axes)
	r.needElements()
	if len(r.axes) == 1 {
		return apply(op, r.axes, t).reshape(r.shape)
	}
	others := slices.DeleteFunc(layout.Axes(t.Rank()), func(axis int) bool { return slices.Contains(r.axes, axis) })
	lines := t.permute(append(others, r.axes...)).reshape([]int{layout.Size(r.shape), r.count})
	return apply(op, []int{1}, lines).reshape(r.shape)
}

// LogSumExp returns log Σ exp(t) over axes, without overflow.
func (t *Tensor) LogSumExp(axes ...int) *Tensor {
	r := t.reduction("logsumexp", axes)
	return t.precisely(func(x *Tensor) *Tensor {
		shift := Full(x.DType(), 0)
		if r.count > 0 {
			shift = r.keeping(graph.Max, x).Detach()
			shift = Where(shift.IsInf(), 0, shift)
		}
		return r.keeping(graph.Sum, x.Sub(shift).Exp()).Log().Add(shift)
	}).reshape(r.shape)
}

// Any returns whether any element over axes is not zero.
func (t *Tensor) Any(axes ...int) *Tensor { return t.quantify("any", graph.Max, axes) }

// All returns whether every element over axes is not zero.
func (t *Tensor) All(axes ...int) *Tensor { return t.quantify("all", graph.Min, axes) }

func (t *Tensor) quantify(name string, op graph.Op, axes []int) *Tensor {
	r := t.reduction(name, axes)
	if r.count == 0 {
		return Full(Bool, op == graph.Min, r.shape...)
	}
	return r.keeping(op, t.Cast(Bool)).reshape(r.shape)
}

// CumSum returns the running sum along axis. Integers and bools sum as Int64.
func (t *Tensor) CumSum(axis int) *Tensor {
	return apply(graph.CumSum, []int{t.axis("cumsum", axis)}, t.summable()).asSumOf(t)
}
