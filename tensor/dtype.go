package tensor

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// A DType is the type of a tensor's elements. Its methods are String, Size (of
// an element, in bytes) and IsFloat.
type DType = dtype.DType

// The element types.
const (
	Bool     = dtype.Bool
	Uint8    = dtype.Uint8
	Int32    = dtype.Int32
	Int64    = dtype.Int64
	Float16  = dtype.Float16
	BFloat16 = dtype.BFloat16
	Float32  = dtype.Float32
	Float64  = dtype.Float64
)

// An Element is a Go type that tensors are made from and read as. An int is
// held as Int64. The half types have none: cast them.
type Element interface {
	bool | uint8 | int32 | int64 | int | float32 | float64
}

func dtypeOf[T Element]() DType {
	switch any(*new(T)).(type) {
	case bool:
		return Bool
	case uint8:
		return Uint8
	case int32:
		return Int32
	case float32:
		return Float32
	case float64:
		return Float64
	}
	return Int64
}

func (u opCheck) checkDType(d DType) {
	if !dtype.Valid(d) {
		u.fail("%v is not an element type", d)
	}
}

// Cast returns t with elements of type d. Floats round to the nearest float and
// truncate to integers, integers wrap around, and all but zero is true.
func (t *Tensor) Cast(d DType) *Tensor {
	checkOperands("cast", t).checkDType(d)
	if t.DType() == d {
		return t
	}
	// Casting first keeps a broadcast from being written out in full.
	if inputs := t.node().Inputs(); t.node().Op() == graph.Broadcast && len(inputs) > 0 && !t.node().Tracked() {
		return (*Tensor)(inputs[0]).Cast(d).broadcast(t.shape())
	}
	return (*Tensor)(graph.New(graph.Cast, d, t.shape(), nil, t.node()))
}

// CastLike returns t with the dtype of other.
func (t *Tensor) CastLike(other *Tensor) *Tensor {
	checkOperands("cast", t, other)
	return t.Cast(other.DType())
}

// FullPrecision returns a tensor of a half type as Float32, and any other as it
// is. CastLike is the way back.
func (t *Tensor) FullPrecision() *Tensor {
	if dtype.IsHalf(t.DType()) {
		return t.summable()
	}
	return t
}

// real returns t as a float type.
func (t *Tensor) real() *Tensor {
	if t.DType().IsFloat() {
		return t
	}
	return t.Cast(Float32)
}

// summable returns t in the type that its sums are accumulated in.
func (t *Tensor) summable() *Tensor { return t.Cast(dtype.Accumulator(t.DType())) }

// precisely returns f of t, computed in full precision, in t's float type.
func (t *Tensor) precisely(f func(x *Tensor) *Tensor) *Tensor {
	x := t.real()
	return f(x.FullPrecision()).CastLike(x)
}
