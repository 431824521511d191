package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

func norm(r *run, op fused.Norm, in fused.NormIn[operand], out fused.NormOut[operand]) {
	weight, bias, width := r.floats(in.Weight), r.floats(in.Bias), lastAxis(in.X)
	xs, ys, means, rstds := rowsOf(r, in.X, width), rowsOf(r, out.Y, width), r.floats(out.Mean), r.floats(out.Rstd)
	if in.Bias.Absent() {
		bias = pool.Scratch[float32](r.Worker, pool.Shared, width)
		clear(bias)
	}
	r.Ranges(len(means), 3*width, func(w *pool.Worker, lo, hi int) {
		spare := pool.Scratch[float32](w, pool.Own, width)
		for row := lo; row < hi; row++ {
			x, y, mean := xs.Load(row, spare), ys.Target(row, spare), float32(0)
			if !op.RMS {
				mean = r.simd.Sum(x) / float32(width)
			}
			rstd := float32(1 / math.Sqrt(float64(r.simd.SumSquares(x, mean))/float64(width)+op.Eps))
			r.simd.Norm(y, x, weight, bias, mean, rstd)
			ys.Store(row, y)
			means[row], rstds[row] = mean, rstd
		}
	})
}

// normGrad sums the parameters' gradients in groups of rows that do not depend on
// the threads, and then over the groups.
func normGrad(r *run, op fused.NormGrad, in fused.NormGradIn[operand], out fused.NormGradOut[operand]) {
	const maxGroups = 128
	weight, means, rstds := r.floats(in.Weight), r.floats(in.Mean), r.floats(in.Rstd)
	width, rows := len(weight), len(means)
	xs, dys, dxs := rowsOf(r, in.X, width), rowsOf(r, in.DY, width), rowsOf(r, out.DX, width)
	height := max(32, pool.Ceil(rows, maxGroups))
	groups := pool.Ceil(rows, height)
	partials := pool.Scratch[float32](r.Worker, pool.Shared, groups*2*width)
	r.Ranges(groups, 4*height*width, func(w *pool.Worker, lo, hi int) {
		spare := spareRows(w, width)
		clear(partials[lo*2*width : hi*2*width])
		for row := lo * height; row < min(hi*height, rows); row++ {
			x, dy, dx, sums := xs.Load(row, spare.Row(0)), dys.Load(row, spare.Row(1)), dxs.Target(row, spare.Row(0)), partials[row/height*2*width:]
			offset, slope := r.simd.NormSums(sums[:width], sums[width:2*width], x, weight, dy, means[row], rstds[row])
			if op.RMS {
				offset = 0
			}
			r.simd.NormGrad(dx, x, weight, dy, means[row], rstds[row], offset/float32(width), slope/float32(width))
			dxs.Store(row, dx)
		}
	})
	total := partials[:2*width]
	for group := 1; group < groups; group++ {
		r.simd.Add(total, total, partials[group*2*width:][:2*width])
	}
	copy(r.floats(out.DWeight), total[:width])
	copy(r.floats(out.DBias), total[width:])
}
