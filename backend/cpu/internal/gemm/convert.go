package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/dtype"
)

// converted returns a row-major operand that is in no memory: convert makes any run of a row,
// which packing asks for a cache-sized piece at a time. So no whole copy is ever held.
// Its strides only count elements, which lets Part and T work on it as on any other.
func converted(rows, cols int, convert func(dst []float32, row, col int)) Matrix {
	return Matrix{Rows: rows, Cols: cols, RowStride: cols + 1, ColStride: 1, convert: convert}
}

// convertInto fills dst from m, a converted matrix that lies by rows.
func (m *Matrix) convertInto(dst Matrix) {
	line, first := m.Offset/m.RowStride, m.Offset%m.RowStride
	for row := range m.Rows {
		m.convert(dst.Row(row), line+row, first)
	}
}

// inMemory returns m, by way of w's scratch memory if it is converted.
func (m Matrix) inMemory(w *pool.Worker) Matrix {
	switch {
	case m.convert == nil:
		return m
	case m.ColStride != 1:
		return m.T().inMemory(w).T()
	}
	stride := spacedStride(m.Cols)
	dst := Dense(pool.Scratch[float32](w, pool.Converted, m.Rows*stride), m.Rows, stride).Part(0, 0, m.Rows, m.Cols)
	m.convertInto(dst)
	return dst
}

// depthFor returns how many of k's operands an inner dimension makes.
func depthFor(k *simd.Kernels, inner int) int {
	if k.Operands == simd.Pairs {
		return roundUp(pool.Ceil(inner, 2), simd.PairDepth)
	}
	return inner
}

// asLeft returns a left operand in the form that k's micro-kernels take.
func asLeft(k *simd.Kernels, m Matrix) Matrix {
	switch byCols := m.RowStride == 1 && m.ColStride != 1; {
	case m.Half == nil && k.Operands == simd.Float32s:
		return m
	case k.Operands == simd.Pairs && byCols:
		return pairRows(k, m.T()).T()
	case k.Operands == simd.Pairs:
		return pairCols(k, m)
	case byCols:
		return asFloats(k, m.T()).T()
	}
	return asFloats(k, m)
}

func asRight(k *simd.Kernels, m Matrix) Matrix { return asLeft(k, m.T()).T() }

// asFloats widens a half type, or rounds float32s to bfloat16.
func asFloats(k *simd.Kernels, m Matrix) Matrix {
	return converted(m.Rows, m.Cols, func(dst []float32, row, col int) {
		if x := m.load(row, col, dst); m.Half == nil {
			k.RoundBFloat16(dst, x)
		}
	})
}

// pairCols pairs neighbours in each row, as a row of bfloat16s already has them, and pads with zeros.
func pairCols(k *simd.Kernels, m Matrix) Matrix {
	return converted(m.Rows, depthFor(k, m.Cols), func(pairs []float32, row, pair int) {
		dst, col := dtype.View[uint16](dtype.Bytes(pairs)), min(2*pair, m.Cols)
		n := min(len(dst), m.Cols-col)
		clear(dst[n:])
		switch from := m.index(row, col); {
		case m.ColStride != 1:
			for i := range n {
				dst[i] = dtype.ToBFloat16(m.at(row, col+i))
			}
		case m.Half != nil:
			copy(dst[:n], m.Half[from:])
		default:
			simd.Halves[dtype.BFloat16].Narrow(dst[:n], m.Data[from:])
		}
	})
}

// pairRows pairs each contiguous row with the next, and pads with zeros.
func pairRows(k *simd.Kernels, m Matrix) Matrix {
	return converted(depthFor(k, m.Rows), m.Cols, func(pairs []float32, pair, col int) {
		dst, row := dtype.View[uint32](dtype.Bytes(pairs)), 2*pair
		switch low, high := m.index(row, col), m.index(row+1, col); {
		case row >= m.Rows:
			clear(dst)
		case row+1 == m.Rows:
			for i := range dst {
				dst[i] = uint32(dtype.ToBFloat16(m.at(row, col+i)))
			}
		case m.Half != nil:
			simd.Zip(dst, m.Half[low:], m.Half[high:])
		default:
			k.PairBFloat16(pairs, m.Data[high:][:len(dst)], m.Data[low:][:len(dst)])
		}
	})
}
