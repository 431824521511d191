package tensor

import (
	"math"
	"math/bits"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/eval"
)

// FromSlice returns a tensor with a copy of values, in row-major order. With no
// shape it has one axis. It panics if the shape holds another number of elements.
func FromSlice[T Element](values []T, shape ...int) *Tensor {
	u := checkOperands("from-slice")
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	shape = u.checkShape(shape)
	if layout.Size(shape) != len(values) {
		u.fail("%d values do not fill shape %v", len(values), shape)
	}
	return (*Tensor)(eval.NewData(dtypeOf[T](), shape, func(memory []byte) error {
		if ints, ok := any(values).([]int); ok && bits.UintSize < 64 {
			for i, v := range ints {
				dtype.View[int64](memory)[i] = int64(v)
			}
			return nil
		}
		copy(memory, dtype.Bytes(values))
		return nil
	}))
}

// Scalar returns a tensor with no axes, of the dtype that matches T.
func Scalar[T Element](value T) *Tensor { return operandOf("scalar", value).as(dtypeOf[T]()) }

// Full returns a tensor in which every element is value, a Go number or bool.
// It takes no memory.
func Full(d DType, value Operand, shape ...int) *Tensor {
	u := checkOperands("full")
	u.checkDType(d)
	scalar := operandOf("full", value).as(d)
	if scalar.Rank() > 0 {
		checkOperands("full", scalar).fail("the value must be a scalar")
	}
	return scalar.broadcast(u.checkShape(shape))
}

// Zeros returns a Float32 tensor of zeros.
func Zeros(shape ...int) *Tensor {
	return Full(Float32, 0, checkOperands("zeros").checkShape(shape)...)
}

// Ones returns a Float32 tensor of ones.
func Ones(shape ...int) *Tensor { return Full(Float32, 1, checkOperands("ones").checkShape(shape)...) }

// FullLike returns a tensor of value with the shape, dtype and device of t.
func FullLike(t *Tensor, value Operand) *Tensor {
	checkOperands("full-like", t)
	return Full(t.DType(), value).onDeviceOf(t).broadcast(t.shape())
}

// onDeviceOf puts t on the device of other, if that has one.
func (t *Tensor) onDeviceOf(other *Tensor) *Tensor {
	if other.node().Device() == nil {
		return t
	}
	return t.To(other.Device())
}

// ZerosLike returns zeros with the shape, dtype and device of t.
func ZerosLike(t *Tensor) *Tensor { return FullLike(t, 0) }

// OnesLike returns ones with the shape, dtype and device of t.
func OnesLike(t *Tensor) *Tensor { return FullLike(t, 1) }

// Arange returns 0, 1, …, n-1 as Int64.
func Arange(n int) *Tensor {
	return (*Tensor)(graph.New(graph.Iota, Int64, checkOperands("arange").checkShape([]int{n}), nil))
}

// ArangeStep returns start, start+step, … up to but not including stop. It
// panics if step is zero or a bound is not finite.
func ArangeStep(d DType, start, stop, step float64) *Tensor {
	count := math.Ceil((stop - start) / step)
	if math.IsNaN(count) || math.IsInf(count, 0) {
		checkOperands("arange").fail("%v to %v in steps of %v has no end", start, stop, step)
	}
	return Arange(int(min(max(count, 0), layout.MaxElements+1))).Cast(Float64).Mul(step).Add(start).Cast(d)
}

// Eye returns the n×n identity matrix as Float32.
func Eye(n int) *Tensor { return diagonals("eye", n, n).Equal(0).Cast(Float32) }

// TrilMask returns a Bool matrix that is true on and below a diagonal. The main
// one is 0, and positive ones are above it.
func TrilMask(rows, cols, diagonal int) *Tensor {
	return diagonals("tril-mask", rows, cols).LessEqual(diagonal)
}

// TriuMask returns a Bool matrix that is true on and above a diagonal.
func TriuMask(rows, cols, diagonal int) *Tensor {
	return diagonals("triu-mask", rows, cols).GreaterEqual(diagonal)
}

// diagonals returns the number of the diagonal that each element is on.
func diagonals(op string, rows, cols int) *Tensor {
	checkOperands(op).checkShape([]int{rows, cols})
	return Arange(cols).Sub(Arange(rows).Unsqueeze(1))
}

// OneHot returns Int64 vectors, along a new last axis, that are 1 at the indices
// in t and 0 elsewhere. An index that is not a class is an error on evaluation.
func (t *Tensor) OneHot(classes int) *Tensor {
	u := checkOperands("one-hot", t)
	all := Arange(u.checkShape([]int{classes})[0])
	return all.IndexSelect(0, t.asIndex(u)).Unsqueeze(-1).Equal(all).Cast(Int64)
}
