package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

func (r *run) geluRoutine(op fused.GELU) func(y, x []float32) {
	if op.Tanh {
		return r.simd.GELUTanh
	}
	return r.simd.GELU
}

func gelu(r *run, op fused.GELU, in, out operand) {
	routine := r.geluRoutine(op)
	r.inTiles(out, in, in, func(y, x, _ []float32) { routine(y, x) })
}

func geluGrad(r *run, op fused.GELUGrad, in fused.GELUGradIn[operand], out operand) {
	routine := r.simd.GELUGrad
	if op.Tanh {
		routine = r.simd.GELUTanhGrad
	}
	r.inTiles(out, in.X, in.DY, routine)
}

// inTiles applies an elementwise function to dense operands, any of which may be of a half type.
func (r *run) inTiles(out, x, y operand, f func(out, x, y []float32)) {
	size, same := out.Size(), x.Slot == y.Slot && x.Offset == y.Offset
	outs, xs, ys := rowsOf(r, out, size), rowsOf(r, x, size), rowsOf(r, y, size)
	r.Ranges(pool.Ceil(size, tileSize), 4*tileSize, func(w *pool.Worker, lo, hi int) {
		spare := spareRows(w, tileSize)
		for at := lo * tileSize; at < hi*tileSize; at += tileSize {
			out, x, y := outs.Part(0, at, 1, tileSize), xs.Part(0, at, 1, tileSize), ys.Part(0, at, 1, tileSize)
			result, first := out.Target(0, spare.Row(0)), x.Load(0, spare.Row(0))
			if same {
				f(result, first, first)
			} else {
				f(result, first, y.Load(0, spare.Row(1)))
			}
			out.Store(0, result)
		}
	})
}
