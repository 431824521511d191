// Package gemm multiplies float32 matrices: it packs them into panels, walks
// those in blocks that fit the caches, and shares the blocks among threads.
//
// A product is m×k times k×n. Here m is its rows, n its cols, and the inner dimension k its depth.
package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/dtype"
)

// A Matrix is a strided view of float32s or, as an operand to be packed, of
// 16-bit floats.
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int
	Offset               int

	Half  []uint16
	DType dtype.DType // of Half
}

// Dense returns data as a row-major matrix.
func Dense(data []float32, rows, cols int) Matrix {
	return Matrix{Data: data, Rows: rows, Cols: cols, RowStride: cols, ColStride: 1}
}

// T returns the transpose.
func (m Matrix) T() Matrix {
	m.Rows, m.Cols, m.RowStride, m.ColStride = m.Cols, m.Rows, m.ColStride, m.RowStride
	return m
}

// Part returns the block at (row, col), cut short where m ends.
func (m Matrix) Part(row, col, rows, cols int) Matrix {
	m.Offset = m.index(row, col)
	m.Rows, m.Cols = min(rows, m.Rows-row), min(cols, m.Cols-col)
	return m
}

// Row returns a row of a matrix whose ColStride is 1.
func (m *Matrix) Row(row int) []float32 { return m.Data[m.index(row, 0):][:m.Cols] }

func (m *Matrix) index(row, col int) int { return m.Offset + row*m.RowStride + col*m.ColStride }

func (m *Matrix) at(row, col int) float32 {
	switch m.DType {
	case dtype.Float16:
		return dtype.FromFloat16(m.Half[m.index(row, col)])
	case dtype.BFloat16:
		return dtype.FromBFloat16(m.Half[m.index(row, col)])
	}
	return m.Data[m.index(row, col)]
}

// byRows reports whether packLeft keeps the rows contiguous.
func (m *Matrix) byRows() bool { return m.rowMajor() || m.Half != nil && m.ColStride == 1 }

// rowMajor reports whether rows can be read as runs of float32s.
func (m *Matrix) rowMajor() bool { return m.Data != nil && m.ColStride == 1 && m.RowStride >= 0 }

func (m *Matrix) colMajor() bool { return m.Data != nil && m.RowStride == 1 && m.ColStride >= 0 }

// check panics unless the whole matrix lies within Data. Assembly relies on it.
func (m *Matrix) check() {
	rows, cols := (m.Rows-1)*m.RowStride, (m.Cols-1)*m.ColStride
	_ = m.Data[m.Offset+min(rows, 0)+min(cols, 0)]
	_ = m.Data[m.Offset+max(rows, 0)+max(cols, 0)]
}

// spacedStride starts rows on cache lines, and is no power of two, at which they would compete for cache sets.
func spacedStride(cols int) int { return roundUp(cols, 16) | 16 }

// widened returns m as float32s: in w's scratch memory, lying the same way, if it is of a half
// type and has contiguous rows or columns. Packing reads other layouts element by element.
func (m Matrix) widened(w *pool.Worker) Matrix {
	switch {
	case m.Half == nil || m.ColStride != 1 && m.RowStride != 1:
		return m
	case m.ColStride != 1:
		return m.T().widened(w).T()
	}
	stride := spacedStride(m.Cols)
	wide, half := Dense(pool.Scratch[float32](w, pool.Widened, m.Rows*stride), m.Rows, stride).Part(0, 0, m.Rows, m.Cols), simd.Halves[m.DType]
	for row := range m.Rows {
		half.Widen(wide.Row(row), m.Half[m.index(row, 0):])
	}
	return wide
}
