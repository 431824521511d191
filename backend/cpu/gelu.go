package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

func gelu(r *run, _ fused.GELUTanh, in, out operand) {
	r.inTiles(out, in, in, func(y, x, _ []float32) { r.simd.GELU(y, x) })
}

func geluGrad(r *run, _ fused.GELUTanhGrad, in fused.GELUTanhGradIn[operand], out operand) {
	r.inTiles(out, in.X, in.DY, r.simd.GELUGrad)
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
