package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// Panels is a right operand cut into strips of TileCols columns, each dense, so
// that the micro-kernel reads it as one stream. The last is padded with zeros to whole vectors.
type Panels struct {
	Data   []float32
	Stride int
}

// FromCol returns the panels without their first columns, which must be whole panels.
func (p Panels) FromCol(k *simd.Kernels, col int) Panels {
	return Panels{p.Data[col/k.TileCols*p.Stride:], p.Stride}
}

func roundUp(n, unit int) int { return pool.Ceil(n, unit) * unit }

// packRight takes an operand that is in k's form, as do all the unexported functions.
func packRight(k *simd.Kernels, w *pool.Worker, dst []float32, b Matrix) Panels {
	packed := Panels{dst[:b.Rows*roundUp(b.Cols, k.TileCols)], b.Rows * k.TileCols}
	if b.Cols%k.Lanes != 0 {
		clear(packed.Data[b.Cols/k.TileCols*packed.Stride:])
	}
	packed.pack(k, w, b)
	return packed
}

// pack is fill for a matrix that may be converted.
func (p Panels) pack(k *simd.Kernels, w *pool.Worker, b Matrix) {
	const pieceRows = 16
	switch {
	case b.convert == nil:
		p.fill(k, b)
	case b.ColStride == 1:
		for row := 0; row < b.Rows; row += pieceRows {
			Panels{p.Data[row*k.TileCols:], p.Stride}.fill(k, b.Part(row, 0, pieceRows, b.Cols).inMemory(w))
		}
	default:
		for col := 0; col < b.Cols; col += k.TileCols {
			p.FromCol(k, col).fill(k, b.Part(0, col, b.Rows, k.TileCols).inMemory(w))
		}
	}
}

// fill copies b to the start of the panels.
func (p Panels) fill(k *simd.Kernels, b Matrix) {
	width := k.TileCols
	doneRows, doneCols := 0, 0
	switch {
	case b.Rows == 0:
	case b.rowMajor() && (b.Cols >= 8 || !b.colMajor()):
		b.check()
		doneRows, doneCols = b.Rows, b.Cols
		whole := b.Cols / width
		if whole > 0 {
			k.PackRight(p.Data, b.Data[b.Offset:], b.Rows, b.RowStride, whole, p.Stride)
		}
		for row := 0; row < b.Rows && whole*width < b.Cols; row++ {
			copy(p.Data[whole*p.Stride+row*width:], b.Row(row)[whole*width:])
		}
	case b.colMajor() && b.Rows >= 8:
		b.check()
		doneRows, doneCols = b.Rows&^7, b.Cols&^7
		for col := 0; col < doneCols; {
			transpose, cols := k.Transpose, 8
			if k.Transpose16 != nil && col+16 <= doneCols {
				transpose, cols = k.Transpose16, 16
			}
			transpose(p.Data[col/width*p.Stride+col%width:], b.Data[b.index(0, col):], width, b.ColStride, b.Rows/8)
			col += cols
		}
	}
	p.fillRest(&b, width, doneRows, doneCols)
}

// fillRest copies, element by element, what is outside the first rows and cols
// of m into panels of the given width.
func (p Panels) fillRest(m *Matrix, width, doneRows, doneCols int) {
	col := 0
	if doneRows == m.Rows {
		col = doneCols
	}
	for ; col < m.Cols; col++ {
		column, row := p.Data[col/width*p.Stride+col%width:], 0
		if col < doneCols {
			row = doneRows
		}
		for from := m.index(row, col); row < m.Rows; row, from = row+1, from+m.RowStride {
			column[row*width] = m.Data[from]
		}
	}
}

// packsByRows reports whether packLeft leaves the rows of a contiguous.
func packsByRows(k *simd.Kernels, a *Matrix) bool {
	return k.PackLeft == nil || a.ColStride == 1 && a.RowStride >= 0
}

// packLeft packs a into strips of TileRows rows. A row-major strip stays so,
// which saves transposing it: the micro-kernel takes any strides.
func packLeft(k *simd.Kernels, w *pool.Worker, dst []float32, a Matrix) {
	if a.convert != nil && a.ColStride == 1 {
		a.convertInto(w, Dense(dst, a.Rows, a.Cols))
		return
	}
	switch a = a.inMemory(w); {
	case a.rowMajor():
		for row := range a.Rows {
			copy(dst[row*a.Cols:], a.Row(row))
		}
	case k.PackLeft == nil:
		transpose(k, Dense(dst[:a.Rows*a.Cols], a.Rows, a.Cols), a.T())
	default:
		height, done := k.TileRows, 0
		strips, transposed := Panels{dst[:roundUp(a.Rows, height)*a.Cols], a.Cols * height}, a.T()
		if a.colMajor() && a.Rows >= height {
			a.check()
			done = a.Rows / height * height
			k.PackLeft(strips.Data, a.Data[a.Offset:], a.Cols, a.ColStride, a.Rows/height, strips.Stride)
		}
		strips.fillRest(&transposed, height, a.Cols, done)
	}
}

// packRows is how many rows of a left operand one task packs.
const packRows = 96

// LeftSize returns how many elements PackWholeLeft needs for a matrix.
func LeftSize(k *simd.Kernels, rows, cols int) int {
	return roundUp(rows, k.TileRows) * depthFor(k, cols)
}

// leftScratch returns room for a to be packed in.
func leftScratch(k *simd.Kernels, w *pool.Worker, a *Matrix) []float32 {
	return pool.Scratch[float32](w, pool.Left, roundUp(a.Rows, k.TileRows)*a.Cols)
}

// PackWholeLeft packs a into dst for Product.PackedLeft.
func PackWholeLeft(k *simd.Kernels, w *pool.Worker, dst []float32, a Matrix) {
	a = asLeft(k, a)
	packLeftBlocks(k, w, dst, a, blockDepth(a.Cols))
}

// packLeftBlocks packs one block of deep columns after another.
func packLeftBlocks(k *simd.Kernels, w *pool.Worker, dst []float32, a Matrix, deep int) {
	groups, padded := pool.Ceil(a.Rows, packRows), roundUp(a.Rows, k.TileRows)
	w.Ranges(groups*pool.Ceil(a.Cols, deep), min(a.Rows, packRows)*min(a.Cols, deep), func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			row, depth := i%groups*packRows, i/groups*deep
			part := a.Part(row, depth, packRows, deep)
			packLeft(k, w, dst[depth*padded+row*part.Cols:], part)
		}
	})
}

// packRightBlocks packs one block of rows after another.
func packRightBlocks(k *simd.Kernels, w *pool.Worker, dst []float32, b Matrix) {
	const width = 128
	deep := blockDepth(b.Rows)
	groups, padded := pool.Ceil(b.Cols, width), roundUp(b.Cols, k.TileCols)
	w.Ranges(groups*pool.Ceil(b.Rows, deep), min(b.Rows, deep)*min(b.Cols, width), func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			col, depth := i%groups*width, i/groups*deep
			part := b.Part(depth, col, deep, width)
			packRight(k, w, dst[depth*padded+col*part.Rows:], part)
		}
	})
}
