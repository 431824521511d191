package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// floatMemory returns a matrix of no shape over the slot of o, which is Float32 or of a half type.
func floatMemory(r *run, o *operand) gemm.Matrix {
	if dtype.IsHalf(o.DType) {
		return gemm.Matrix{Half: dtype.View[uint16](r.memory(o.Slot)), DType: o.DType, Offset: o.Offset, ColStride: 1}
	}
	return gemm.Matrix{Data: dtype.View[float32](r.memory(o.Slot)), Offset: o.Offset, ColStride: 1}
}

// matrix returns the last two axes of o at the given flat index of the others.
func matrix(r *run, o operand, batch int) gemm.Matrix {
	row, col := len(o.Shape)-2, len(o.Shape)-1
	m := floatMemory(r, &o)
	m.Rows, m.Cols, m.RowStride, m.Offset = o.Shape[row], o.Shape[col], o.Strides[row], o.Leading(row).At(batch)
	if m.Cols != 1 {
		m.ColStride = o.Strides[col]
	}
	return m
}

// rowsOf returns a dense operand as rows of the given width.
func rowsOf(r *run, o operand, width int) gemm.Matrix {
	m := floatMemory(r, &o)
	m.Rows, m.Cols, m.RowStride = o.Size()/width, width, width
	return m
}

// spareRows returns two rows for [gemm.Matrix.Load] and [gemm.Matrix.Target] to use.
func spareRows(w *pool.Worker, width int) gemm.Matrix {
	return gemm.Dense(pool.Scratch[float32](w, pool.Own, 2*width), 2, width)
}
