package kernels

import (
	"fmt"
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// A Matrix is an operand as cuBLASLt takes it. That is column-major, so it sees
// our matrices transposed, and we ask it for Outᵀ = Rightᵀ·Leftᵀ.
type Matrix struct {
	DType                            dtype.DType
	Rows, Cols, Leading, BatchStride int
	Transposed                       bool
	Alignment                        int // the power of two that the address of every batch is a multiple of
}

// A Product is D = A·B, plus a matrix C with D's layout, plus a bias for each row of D.
// Its launch has the places of A, B, C, D, the bias and GELU's input, in that order.
type Product struct {
	A, B, D      Matrix
	Batches      int
	Addend, Bias bool
	// GELU has D get that of the result, in its tanh form. KeepsInput has the result stored too, in D's layout.
	GELU, KeepsInput bool
}

const (
	maxBatches = 1<<16 - 1 // a grid's limit, which cuBLASLt passes on
	// minPadded is the number of multiplications from which tensor cores repay a copy that aligns an operand.
	minPadded = 1 << 24
)

func asMatrix(o operand) (Matrix, bool) {
	rank := len(o.Shape)
	rows, cols, rowStride, colStride := o.Shape[rank-2], o.Shape[rank-1], o.Strides[rank-2], o.Strides[rank-1]
	batches := o.Leading(rank - 2).Collapse()
	m := Matrix{DType: o.DType, Rows: cols, Cols: rows, Leading: rowStride, BatchStride: batches.Strides[0]}
	if colStride != 1 && cols > 1 {
		m.Rows, m.Cols, m.Leading, m.Transposed, colStride = rows, cols, colStride, true, rowStride
	}
	if m.Cols == 1 {
		m.Leading = roundUp(m.Rows, perAccess(o.DType))
	}
	if batches.Size() == 1 {
		m.BatchStride = 0
	}
	starts := (o.Offset|m.BatchStride)*o.DType.Size() | Alignment
	m.Alignment = starts & -starts
	return m, (colStride == 1 || m.Rows == 1) && m.Leading >= m.Rows && len(batches.Shape) == 1 && m.BatchStride >= 0
}

// suitsTensorCores reports whether every column starts at a multiple of the widest access.
func (m Matrix) suitsTensorCores() bool {
	return m.Alignment == Alignment && m.Leading%perAccess(m.DType) == 0
}

func transposed(o operand) operand {
	order := layout.Axes(len(o.Shape))
	slices.Reverse(order[len(order)-2:])
	o.Layout = o.Permute(order)
	return o
}

// paddedScratch returns scratch memory whose rows start on cache lines.
func (b *builder) paddedScratch(d dtype.DType, shape ...int) operand {
	last := len(shape) - 1
	o := b.scratch(d, layout.With(shape, last, roundUp(shape[last], 128/d.Size()))...)
	o.Layout = o.Slice(last, 0, 1, shape[last])
	return o
}

// readable returns o, or a copy if its strides are beyond cuBLASLt or, with align, beyond tensor cores.
func (b *builder) readable(o operand, align bool) operand {
	switch m, ok := asMatrix(o); {
	case ok && (!align || m.suitsTensorCores()):
		return o
	case !align:
		return b.copy(b.scratch(o.DType, o.Shape...), o)
	case ok && m.Transposed:
		return transposed(b.readable(transposed(o), true))
	}
	return b.copy(b.paddedScratch(o.DType, o.Shape...), o)
}

// matmul stores left·right plus the addends, of which the last may be out.
func (b *builder) matmul(out, left, right operand, addends ...operand) {
	depth := lastOf(left.Shape)
	general := out.DType.IsFloat() && depth > 0 && max(slices.Max(out.Shape), depth) <= math.MaxInt32
	align := dtype.IsHalf(left.DType) && out.Size() >= minPadded/max(depth, 1)
	if general {
		left, right = b.readable(left, align), b.readable(right, align)
	}
	d, _ := asMatrix(out)
	inPlace := !align || d.suitsTensorCores()
	if general && inPlace && b.product(Product{}, out, left, right, addends, operand{}) {
		return
	}
	sum := out
	if !inPlace || len(addends) > 0 {
		sum = b.paddedScratch(out.DType, out.Shape...)
	}
	if !general || !b.product(Product{}, sum, left, right, nil, operand{}) {
		if general {
			b.gpu.Warn(fmt.Sprintf("cuBLASLt has no algorithm for some %v matmuls, so a far slower kernel runs them", left.DType))
		}
		k := newKernel("plain_matmul", "matmul.cu", typedef("T", left.DType), typedef("Sum", dtype.Accumulator(out.DType)), typedef("Out", out.DType))
		b.each(k, out.Size(), b.view(sum), b.view(left), b.view(right), out.Size(), out.Shape[len(out.Shape)-2], lastOf(out.Shape), depth)
	}
	if !inPlace || len(addends) > 0 {
		b.sum(out, append([]operand{sum}, addends...)...)
	}
}

// product launches cuBLASLt, if that can do it all. Of p, only what it says of GELU is given.
func (b *builder) product(p Product, out, left, right operand, addends []operand, geluInput operand) bool {
	if !p.KeepsInput {
		geluInput = operand{}
	}
	c, bias := out, operand{}
	for _, addend := range addends {
		switch {
		case addend.Offset%perAccess(addend.DType) != 0: // an epilogue would fault on it
			return false
		case addend.IsBias() && !p.Bias && (addend.Slot != out.Slot || addend.Offset != out.Offset):
			bias, p.Bias = addend, true
		case addend.IsDense() && out.IsDense() && !p.Addend && !p.GELU:
			c, p.Addend = addend, true
		default:
			return false
		}
	}
	p.A, _ = asMatrix(right)
	p.B, _ = asMatrix(left)
	p.D, _ = asMatrix(out)
	batches := out.Leading(len(out.Shape) - 2).Size()
	var launches []Launch
	for first := 0; first < batches; first += maxBatches {
		part := p
		if part.Batches = min(maxBatches, batches-first); !b.gpu.Multiplies(part) {
			return false
		}
		from := func(o operand, m Matrix) operand {
			o.Offset += first * m.BatchStride
			return o
		}
		l := Launch{Name: "matmul", Product: &part, FLOPs: 2 * part.Batches * p.D.Rows * p.D.Cols * lastOf(left.Shape)}
		l.add(from(right, p.A), from(left, p.B), from(c, p.D), from(out, p.D), bias, geluInput)
		if l.Bytes = l.bytes(); !p.Addend {
			l.Bytes -= bytesOf(out)
		}
		l.Bytes = l.Bytes / batches * part.Batches
		launches = append(launches, l)
	}
	for _, l := range launches {
		b.emit(l)
	}
	return true
}
