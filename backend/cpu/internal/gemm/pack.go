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

// FromRow returns the panels without their first rows.
func (p Panels) FromRow(k *simd.Kernels, row int) Panels {
	return Panels{p.Data[row*k.TileCols:], p.Stride}
}

func roundUp(n, unit int) int { return pool.Ceil(n, unit) * unit }

// PanelsSize returns how many elements PackRight needs for a matrix.
func PanelsSize(k *simd.Kernels, rows, cols int) int { return rows * roundUp(cols, k.TileCols) }

// PackRight packs b into dst.
func PackRight(k *simd.Kernels, dst []float32, b Matrix) Panels {
	width := k.TileCols
	packed := Panels{dst[:PanelsSize(k, b.Rows, b.Cols)], b.Rows * width}
	doneRows, doneCols := 0, 0
	if b.Cols%k.Lanes != 0 {
		clear(packed.Data[b.Cols/width*packed.Stride:])
	}
	switch {
	case b.Rows == 0:
	case b.rowMajor() && (b.Cols >= 8 || !b.colMajor()):
		b.check()
		doneRows, doneCols = b.Rows, b.Cols
		whole := b.Cols / width
		if whole > 0 {
			k.PackRight(packed.Data, b.Data[b.Offset:], b.Rows, b.RowStride, whole, packed.Stride)
		}
		for row := 0; row < b.Rows && whole*width < b.Cols; row++ {
			copy(packed.Data[whole*packed.Stride+row*width:], b.Row(row)[whole*width:])
		}
	case b.colMajor() && b.Rows >= 8:
		b.check()
		doneRows, doneCols = b.Rows&^7, b.Cols&^7
		for col := 0; col < doneCols; {
			transpose, cols := k.Transpose, 8
			if k.Transpose16 != nil && col+16 <= doneCols {
				transpose, cols = k.Transpose16, 16
			}
			transpose(dst[col/width*packed.Stride+col%width:], b.Data[b.index(0, col):], width, b.ColStride, b.Rows/8)
			col += cols
		}
	}
	packRest(packed.Data, &b, width, doneRows, doneCols)
	return packed
}

// packRest packs, element by element, what lies outside the first rows and cols
// of m into panels of the given width.
func packRest(dst []float32, m *Matrix, width, doneRows, doneCols int) {
	col := 0
	if doneRows == m.Rows {
		col = doneCols
	}
	for ; col < m.Cols; col++ {
		column, row := dst[col/width*width*m.Rows+col%width:], 0
		if col < doneCols {
			row = doneRows
		}
		for from := m.index(row, col); row < m.Rows && m.Data != nil; row, from = row+1, from+m.RowStride {
			column[row*width] = m.Data[from]
		}
		for ; row < m.Rows; row++ {
			column[row*width] = m.at(row, col)
		}
	}
}

// packLeft packs a into strips of TileRows rows. A row-major strip stays so,
// which saves transposing it: the micro-kernel takes any strides.
func packLeft(k *simd.Kernels, dst []float32, a Matrix) {
	if a.rowMajor() {
		for row := range a.Rows {
			copy(dst[row*a.Cols:], a.Row(row))
		}
		return
	}
	height, done := k.TileRows, 0
	dst = dst[:roundUp(a.Rows, height)*a.Cols]
	if a.colMajor() && a.Rows >= height {
		a.check()
		done = a.Rows / height * height
		k.PackLeft(dst, a.Data[a.Offset:], a.Cols, a.ColStride, a.Rows/height, a.Cols*height)
	}
	transposed := a.T()
	packRest(dst, &transposed, height, a.Cols, done)
}

// packRows is how many rows of a left operand one task packs.
const packRows = 96

// LeftSize returns how many elements PackWholeLeft needs for a matrix.
func LeftSize(k *simd.Kernels, rows, cols int) int { return roundUp(rows, k.TileRows) * cols }

// PackWholeLeft packs a into dst for Product.PackedLeft.
func PackWholeLeft(k *simd.Kernels, w *pool.Worker, dst []float32, a Matrix) {
	packLeftBlocks(k, w, dst, a, blockDepth(a.Cols))
}

// packLeftBlocks packs one block of deep columns after another.
func packLeftBlocks(k *simd.Kernels, w *pool.Worker, dst []float32, a Matrix, deep int) {
	groups, padded := pool.Ceil(a.Rows, packRows), roundUp(a.Rows, k.TileRows)
	w.Ranges(groups*pool.Ceil(a.Cols, deep), min(a.Rows, packRows)*min(a.Cols, deep), func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			row, depth := i%groups*packRows, i/groups*deep
			part := a.Part(row, depth, packRows, deep)
			packLeft(k, dst[depth*padded+row*part.Cols:], part.widened(w))
		}
	})
}

// PackWholeRight packs b into dst for Product.PackedRight, one block of rows
// after another. It needs PanelsSize elements.
func PackWholeRight(k *simd.Kernels, w *pool.Worker, dst []float32, b Matrix) {
	const width = 128
	deep := blockDepth(b.Rows)
	groups, padded := pool.Ceil(b.Cols, width), roundUp(b.Cols, k.TileCols)
	w.Ranges(groups*pool.Ceil(b.Rows, deep), min(b.Rows, deep)*min(b.Cols, width), func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			col, depth := i%groups*width, i/groups*deep
			part := b.Part(depth, col, deep, width)
			PackRight(k, dst[depth*padded+col*part.Rows:], part.widened(w))
		}
	})
}
