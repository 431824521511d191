package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// A Precision is the kernels that a device multiplies with.
type Precision struct {
	Floats *simd.Kernels
	Int16  *simd.Int16 // or nil; it takes the products whose weight is large enough
}

// For returns the precision that p is computed in.
func (c Precision) For(p *Product) Precision {
	if !p.gainsFromInt16() {
		c.Int16 = nil
	}
	return c
}

// Run computes p on w's threads.
func (c Precision) Run(w *pool.Worker, p *Product) {
	if c.For(p).Int16 != nil {
		p.runInt16(c.Int16, w)
	} else {
		p.Run(c.Floats, w)
	}
}

// RightSize returns how many elements PackRight needs for a matrix.
func (c Precision) RightSize(rows, cols int) int {
	if !suitsInt16(rows, cols) {
		c.Int16 = nil
	}
	return c.SmallSize(rows, cols)
}

// PackRight packs b into dst, as the PackedRight of products whose left operands are not transposed.
func (c Precision) PackRight(w *pool.Worker, dst []float32, b Matrix) {
	if c.Int16 == nil || !suitsInt16(b.Rows, b.Cols) {
		packRightBlocks(c.Floats, w, dst, asRight(c.Floats, b))
		return
	}
	newInt16Product(c.Int16, nil, b.Rows).packWholeRight(w, dst, asRight(c.Int16.Floats, b))
}
