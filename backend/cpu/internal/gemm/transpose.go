package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// Transpose stores the transpose of src in dst, on w's threads. Both have contiguous rows.
func Transpose(k *simd.Kernels, w *pool.Worker, dst, src Matrix) {
	// The matrix with the longer rows is walked 16 of them at a time, which the hardware can fetch ahead.
	band := 16 // columns of src
	if src.Cols > src.Rows {
		band = 512
	}
	if src.Rows == 0 || src.Cols == 0 {
		return
	}
	dst.check()
	src.check()
	w.Ranges(pool.Ceil(src.Cols, band), band*src.Rows, func(_ *pool.Worker, lo, hi int) {
		for col := lo * band; col < hi*band; col += band {
			transpose(k, dst.Part(col, 0, band, dst.Cols), src.Part(0, col, src.Rows, band))
		}
	})
}

// transpose covers the edges with blocks that overlap the others.
func transpose(k *simd.Kernels, dst, src Matrix) {
	if min(src.Rows, src.Cols) < 8 {
		for row := range src.Rows {
			for col, v := range src.Row(row) {
				dst.Data[dst.index(col, row)] = v
			}
		}
		return
	}
	turn, height := k.Transpose, 8
	if k.Transpose16 != nil && src.Rows >= 16 {
		turn, height = k.Transpose16, 16
	}
	for next := 0; next < src.Rows; next += height {
		row := min(next, src.Rows-height)
		turn(dst.Data[dst.index(0, row):], src.Data[src.index(row, 0):], dst.RowStride, src.RowStride, src.Cols/8)
		if last := src.Cols - 8; last%8 != 0 {
			turn(dst.Data[dst.index(last, row):], src.Data[src.index(row, last):], dst.RowStride, src.RowStride, 1)
		}
	}
}
