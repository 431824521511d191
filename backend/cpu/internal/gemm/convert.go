package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// Converted returns a row-major operand that is in no memory: convert makes any run of a row,
// which packing asks for a cache-sized piece at a time. So no whole copy is ever held.
// Its strides only count elements, which lets Part and T work on it as on any other.
func Converted(rows, cols int, convert func(w *pool.Worker, dst []float32, row, col int)) Matrix {
	return Matrix{Rows: rows, Cols: cols, RowStride: cols + 1, ColStride: 1, convert: convert}
}

// convertInto fills dst from m, a converted matrix that is row-major.
func (m *Matrix) convertInto(w *pool.Worker, dst Matrix) {
	line, first := m.Offset/m.RowStride, m.Offset%m.RowStride
	for row := range m.Rows {
		m.convert(w, dst.Row(row), line+row, first)
	}
}

// run is load for a matrix that may be converted, and then is row-major.
func (m *Matrix) run(w *pool.Worker, row, col int, spare []float32) []float32 {
	if m.convert == nil {
		return m.load(row, col, spare)
	}
	at := m.index(row, col)
	m.convert(w, spare, at/m.RowStride, at%m.RowStride)
	return spare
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
	m.convertInto(w, dst)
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
	return Converted(m.Rows, m.Cols, func(w *pool.Worker, dst []float32, row, col int) {
		if x := m.run(w, row, col, dst); m.Half == nil {
			k.RoundBFloat16(dst, x)
		}
	})
}

// pairCols pairs neighbours in each row, as a row of bfloat16s already has them, and pads with zeros.
func pairCols(k *simd.Kernels, m Matrix) Matrix {
	return Converted(m.Rows, depthFor(k, m.Cols), func(w *pool.Worker, pairs []float32, row, pair int) {
		dst, col := dtype.View[uint16](dtype.Bytes(pairs)), min(2*pair, m.Cols)
		n := min(len(dst), m.Cols-col)
		clear(dst[n:])
		switch from := m.index(row, col); {
		case n == 0:
		case m.Half != nil && m.ColStride == 1:
			copy(dst[:n], m.Half[from:])
		default:
			simd.Halves[dtype.BFloat16].Narrow(dst[:n], m.run(w, row, col, pool.Scratch[float32](w, pool.Unpaired, n)))
		}
	})
}

// pairRows pairs each contiguous row with the next, and pads with zeros.
func pairRows(k *simd.Kernels, m Matrix) Matrix {
	return Converted(depthFor(k, m.Rows), m.Cols, func(w *pool.Worker, pairs []float32, pair, col int) {
		dst, row := dtype.View[uint32](dtype.Bytes(pairs)), 2*pair
		spare := pool.Scratch[float32](w, pool.Unpaired, 2*len(dst))
		switch low, high := m.index(row, col), m.index(row+1, col); {
		case row >= m.Rows:
			clear(dst)
		case row+1 == m.Rows:
			for i, x := range m.run(w, row, col, spare[:len(dst)]) {
				dst[i] = uint32(dtype.ToBFloat16(x))
			}
		case m.Half != nil:
			simd.Zip(dst, m.Half[low:], m.Half[high:])
		default:
			k.PairBFloat16(pairs, m.run(w, row+1, col, spare[len(dst):]), m.run(w, row, col, spare[:len(dst)]))
		}
	})
}
