package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/compiler/quant"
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

// weightMatrix returns a matrix, which may be quantized. Blocks are widened as a product packs them.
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
	if !op.Backward {
		p.Right = p.Right.T()
	}
	r.multiply(r.Worker, &p)
}

// sharedDots returns the first steps, as many as multiply one same vector by blocks, as generation does for q, k and v.
func sharedDots(steps []plan.Step) []plan.Step {
	for i, s := range steps {
		if s.Fused != (fused.BlockMatMul{}) || s.In[0].Shape[0] != 1 || s.In[0].Slot != steps[0].In[0].Slot || !s.In[0].Equal(steps[0].In[0].Layout) {
			return steps[:i]
		}
	}
	return steps
}

// A dotJob is one matrix's product with a vector, whose bands of rows are numbered from firstBand.
type dotJob struct {
	blocks
	x, dots   []float32
	firstBand int
}

// dotBlocks runs the steps in one loop, since starting one costs as much as a small matrix. It reads each block once, in place.
func dotBlocks(r *run, steps []plan.Step) {
	const band = 96 // rows, which DotRows reads as four long runs
	vector, jobs, size, bands := matrix(r, steps[0].In[0], 0), make([]dotJob, len(steps)), 0, 0
	for _, s := range steps {
		size += 2*vector.Cols + s.Out[0].Shape[1] + 64
	}
	scratch, k := scratchArea(pool.Scratch[float32](r.Worker, pool.Shared, size)), r.simd
	x := vector.Load(0, scratch.take(vector.Cols))
	for i, s := range steps {
		b, out := blocksOf(r, s.In[1]), matrix(r, s.Out[0], 0)
		if jobs[i] = (dotJob{b, nil, out.Target(0, scratch.take(b.rows)), bands}); i > 0 && jobs[i-1].Blocks == b.Blocks {
			jobs[i].x = jobs[i-1].x
		} else {
			jobs[i].x = b.Arrange(k, scratch.take(b.cols), x)
		}
		bands += pool.Ceil(b.rows, band)
	}
	r.Ranges(bands, band*vector.Cols/2, func(w *pool.Worker, lo, hi int) {
		for i := range jobs {
			j := &jobs[i]
			if first, end := max(lo-j.firstBand, 0)*band, min((hi-j.firstBand)*band, j.rows); first < end {
				j.DotRows(k, j.dots[first:end], j.x, j.from(first), pool.Scratch[float32](w, pool.Own, j.cols))
			}
		}
	})
	for i, s := range steps {
		out := matrix(r, s.Out[0], 0)
		out.Store(0, jobs[i].dots)
	}
}
