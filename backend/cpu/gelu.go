package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/fused"
)

func gelu(r *run, _ fused.GELUTanh, in, out operand) {
	y, x := r.floats(out), r.floats(in)
	r.Ranges(len(y), 4, func(_ *pool.Worker, lo, hi int) { r.simd.GELU(y[lo:hi], x[lo:hi]) })
}

func geluGrad(r *run, _ fused.GELUTanhGrad, in fused.GELUTanhGradIn[operand], out operand) {
	dx, x, dy := r.floats(out), r.floats(in.X), r.floats(in.DY)
	r.Ranges(len(dx), 4, func(_ *pool.Worker, lo, hi int) { r.simd.GELUGrad(dx[lo:hi], x[lo:hi], dy[lo:hi]) })
}
