package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// RunBFloat16 is Run with the operands rounded to bfloat16, unless it is a
// vector's product, whose time goes in reading them.
//
// With pairs, elements i and i+k/2 of the inner dimension share 32 bits. That makes
// an ordinary product with an inner dimension of k/2, for other micro-kernels.
// Without, the rounded operands are multiplied as float32s.
func (p Product) RunBFloat16(k, pairs *simd.Kernels, w *pool.Worker) {
	if p.IsVector() || p.Left.Data == nil || p.Left.Cols == 0 {
		p.Run(k, w)
		return
	}
	n := narrowing{k: k, depth: p.Left.Cols}
	if pairs != nil {
		k, n.depth = pairs, roundUp(pool.Ceil(n.depth, 2), simd.PairDepth)
	}
	p.Left = n.byRows(w, pool.NarrowLeft, p.Left)
	if p.Right.rowMajor() {
		p.Right = n.byCols(w, p.Right)
	} else {
		p.Right = n.byRows(w, pool.NarrowRight, p.Right.T()).T()
	}
	p.runMatrix(k, w)
}

// A narrowing rounds operands to bfloat16. If depth is less than their inner
// dimension, it pairs element i with element i+depth.
type narrowing struct {
	k     *simd.Kernels
	depth int
}

// line fills dst from high and low, either of which may end early.
func (n narrowing) line(dst, high, low []float32) {
	high = high[:min(len(high), len(dst))]
	n.k.PairBFloat16(dst[:len(low)], high, low)
	n.k.RoundBFloat16(dst[len(low):len(high)], high[len(low):])
	clear(dst[len(high):])
}

// row fills dst from rows i and i+depth of m, a k×n matrix.
func (n narrowing) row(dst []float32, m *Matrix, i int) {
	var both [2][]float32
	for half, row := range [2]int{i, i + n.depth} {
		if row < m.Rows {
			both[half] = m.Row(row)
		}
	}
	n.line(dst, both[0], both[1])
}

// byCols narrows each column of a row-major right operand.
func (n narrowing) byCols(w *pool.Worker, m Matrix) Matrix {
	out := Dense(pool.Scratch[float32](w, pool.NarrowRight, n.depth*m.Cols), n.depth, m.Cols)
	w.Ranges(n.depth, 2*m.Cols, func(_ *pool.Worker, lo, hi int) {
		for j := lo; j < hi; j++ {
			n.row(out.Row(j), &m, j)
		}
	})
	return out
}

// byRows narrows each row of m, into a row-major matrix whatever m is.
func (n narrowing) byRows(w *pool.Worker, use pool.Use, m Matrix) Matrix {
	const height = 256
	stride := spacedStride(n.depth)
	out := Dense(pool.Scratch[float32](w, use, roundUp(m.Rows, 8)*stride), m.Rows, stride).Part(0, 0, m.Rows, n.depth)
	if m.colMajor() && !m.rowMajor() {
		bands, groups := pool.Ceil(m.Rows, height), pool.Ceil(n.depth, 8)
		w.Ranges(bands*groups, 16*min(m.Rows, height), func(w *pool.Worker, lo, hi int) {
			eight := pool.Scratch[float32](w, pool.Edge, 8*height)
			for i := lo; i < hi; i++ {
				row, first := i/groups*height, i%groups*8
				band := m.Part(row, 0, height, m.Cols).T()
				for j := range 8 {
					n.row(eight[j*height:][:height], &band, first+j)
				}
				n.k.Transpose(out.Data[out.index(row, first):], eight, stride, height, pool.Ceil(band.Cols, 8))
			}
		})
		return out
	}
	w.Ranges(m.Rows, m.Cols, func(w *pool.Worker, lo, hi int) {
		for row := lo; row < hi; row++ {
			x := m.contiguousRow(w, row)
			n.line(out.Row(row), x, x[min(n.depth, len(x)):])
		}
	})
	return out
}

func (m *Matrix) contiguousRow(w *pool.Worker, row int) []float32 {
	if m.rowMajor() {
		return m.Row(row)
	}
	x := pool.Scratch[float32](w, pool.Edge, m.Cols)
	for col := range x {
		x[col] = m.at(row, col)
	}
	return x
}
