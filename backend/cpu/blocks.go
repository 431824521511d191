package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/internal/quant"
)

// blocks is a matrix in a format of package quant.
type blocks struct {
	*simd.Blocks
	bytes      []byte
	rows, cols int
}

func blocksOf(r *run, o operand) blocks {
	f := quant.Format(o.Shape[2])
	return blocks{simd.BlocksOf(f), dense[byte](r, o), o.Shape[0], o.Shape[1] * f.Width()}
}

func (b blocks) from(row int) []byte { return b.bytes[row*b.Bytes(b.cols):] }

// weightMatrix returns a matrix, which may be in blocks. Those are widened as a product packs them.
func weightMatrix(r *run, o operand) gemm.Matrix {
	if o.DType != dtype.Uint8 {
		return matrix(r, o, 0)
	}
	b := blocksOf(r, o)
	return gemm.Converted(b.rows, b.cols, func(_ *pool.Worker, dst []float32, row, col int) { b.Widen(dst, b.from(row), col) })
}

func dequantize(r *run, _ fused.Dequantize, in, out operand) {
	b, results := blocksOf(r, in), matrix(r, out, 0)
	r.Ranges(b.rows, b.cols, func(w *pool.Worker, lo, hi int) {
		for row := lo; row < hi; row++ {
			x := results.Target(row, pool.Scratch[float32](w, pool.Own, b.cols))
			b.Widen(x, b.from(row), 0)
			results.Store(row, x)
		}
	})
}

func blockMatMul(r *run, op fused.BlockMatMul, in fused.BlockMatMulIn[operand], out operand) {
	p := gemm.Product{Out: matrix(r, out, 0), Left: matrix(r, in.X, 0), Right: weightMatrix(r, in.Blocks)}
	switch {
	case op.Backward:
	case p.Left.Rows == 1:
		dotBlocks(r, p.Out, p.Left, blocksOf(r, in.Blocks))
		return
	default:
		p.Right = p.Right.T()
	}
	r.multiply(r.Worker, &p)
}

// dotBlocks multiplies by one vector, as generation does. It reads each block once, where it lies.
func dotBlocks(r *run, out, vector gemm.Matrix, b blocks) {
	scratch := scratchArea(pool.Scratch[float32](r.Worker, pool.Shared, 2*b.cols+b.rows+64))
	x, dots := b.Arrange(scratch.take(b.cols), vector.Load(0, scratch.take(b.cols))), out.Target(0, scratch.take(b.rows))
	r.Ranges(b.rows, b.cols/4, func(w *pool.Worker, lo, hi int) {
		b.DotRows(r.simd, dots[lo:hi], x, b.from(lo), pool.Scratch[float32](w, pool.Own, b.cols))
	})
	out.Store(0, dots)
}
