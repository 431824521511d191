package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// A Matrix64 is a strided matrix of float64s.
type Matrix64 struct {
	Data                                     []float64
	Offset, Rows, Cols, RowStride, ColStride int
}

func (m Matrix64) part(row, rows, col, cols int) Matrix64 {
	m.Offset += row*m.RowStride + col*m.ColStride
	m.Rows, m.Cols = min(rows, m.Rows-row), min(cols, m.Cols-col)
	return m
}

func (m Matrix64) transposed() Matrix64 {
	m.Rows, m.Cols, m.RowStride, m.ColStride = m.Cols, m.Rows, m.ColStride, m.RowStride
	return m
}

// words views each float64 as two float32s, which is how a [Block] and the packing routines count them.
func words(x []float64) []float32 { return dtype.View[float32](dtype.Bytes(x)) }

func addWords(dst, x, y []float32) {
	sums, a, b := dtype.View[float64](dtype.Bytes(dst)), dtype.View[float64](dtype.Bytes(x)), dtype.View[float64](dtype.Bytes(y))
	for i := range sums {
		sums[i] = a[i] + b[i]
	}
}

// Multiply64 sets or adds to out, whose rows are contiguous, the product of left and right.
func Multiply64(set *simd.Kernels, w *pool.Worker, out, left, right Matrix64, accumulate bool) {
	const blockDepth = 512
	if left.Cols == 0 {
		for row := 0; row < out.Rows && !accumulate; row++ {
			clear(out.Data[out.Offset+row*out.RowStride:][:out.Cols])
		}
		return
	}
	k := &simd.Kernels{Tiles: set.Tiles64, TileRows: set.TileRows, TileCols: set.TileCols, Lanes: set.TileCols, Add: addWords}
	tasks := split(k, w.Threads(), out.Rows, 2*out.Cols, min(left.Cols, blockDepth), blockFloats/blockDepth)
	for first := 0; first < left.Cols; first += blockDepth {
		a := left.part(0, left.Rows, first, blockDepth)
		depth, strip := a.Cols, k.TileRows*a.Cols
		var packed []float64
		if a.ColStride != 1 {
			packed = pool.Scratch[float64](w, pool.Shared, roundUp(a.Rows, k.TileRows)*depth)
			w.Ranges(pool.Ceil(a.Rows, k.TileRows), strip, func(_ *pool.Worker, lo, hi int) {
				pack64(packed[lo*strip:], a.part(lo*k.TileRows, (hi-lo)*k.TileRows, 0, depth).transposed(), k.TileRows)
			})
		}
		w.For(len(tasks), func(w *pool.Worker, i int) {
			t := tasks[i]
			c, rows := out.part(t.row, t.rows, t.col/2, t.cols/2), a.part(t.row, t.rows, 0, depth)
			b := Block{
				Out:   Matrix{Data: words(c.Data), Offset: 2 * c.Offset, Rows: c.Rows, Cols: 2 * c.Cols, RowStride: 2 * c.RowStride, ColStride: 1},
				Left:  Matrix{Data: words(a.Data), Offset: 2 * rows.Offset, Rows: c.Rows, Cols: depth, RowStride: 2 * a.RowStride, ColStride: 2},
				Right: panels64(set, w, right.part(first, depth, t.col/2, c.Cols)), Accumulate: accumulate || first > 0,
			}
			if packed != nil {
				b.Left = Matrix{Data: words(packed), Offset: 2 * t.row * depth, Rows: c.Rows, Cols: depth, RowStride: 2, ColStride: 2 * k.TileRows}
				b.stripStride = 2 * strip
			}
			b.Run(k, w)
		})
	}
}

// panels64 packs a block of the right operand.
func panels64(k *simd.Kernels, w *pool.Worker, m Matrix64) Panels {
	width, done := k.TileCols/2, 0
	packed := pool.Scratch[float64](w, pool.Right, roundUp(m.Cols, width)*m.Rows)
	if whole := m.Cols / width; m.ColStride == 1 && m.RowStride > 0 && whole > 0 {
		k.PackRight(words(packed), words(m.Data[m.Offset:]), m.Rows, 2*m.RowStride, whole, k.TileCols*m.Rows)
		done = whole * width
	}
	pack64(packed[done*m.Rows:], m.part(0, m.Rows, done, m.Cols), width)
	return Panels{Data: words(packed), Stride: k.TileCols * m.Rows}
}

// pack64 cuts m into dense panels of that many columns, and fills out the last with zeros.
func pack64(dst []float64, m Matrix64, width int) {
	const pieceRows = 16 // few enough that each cache line of m is fetched once, in either layout
	if rest := m.Cols % width; rest > 0 {
		clear(dst[(m.Cols-rest)*m.Rows:][:width*m.Rows])
	}
	for first := 0; first < m.Rows; first += pieceRows {
		for col := 0; col < m.Cols; col += width {
			piece := m.part(first, pieceRows, col, width)
			piece.copyTo(dst[col*m.Rows+first*width:], width)
		}
	}
}

func (m *Matrix64) copyTo(dst []float64, stride int) {
	src, step := m.Data, m.ColStride
	for row := range m.Rows {
		at, line := m.Offset+row*m.RowStride, dst[row*stride:][:m.Cols]
		for i := range line {
			line[i] = src[at]
			at += step
		}
	}
}
