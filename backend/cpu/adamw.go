package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

func adamW(r *run, _ fused.AdamW, in fused.AdamWIn[operand], out fused.AdamWState[operand]) {
	scalar := func(o operand) float32 { return r.floats(o)[0] }
	r.Ranges(out.Param.Size(), 4, func(_ *pool.Worker, lo, hi int) {
		start := func(next, old operand) []float32 { // the routine works in place
			if next.Slot != old.Slot {
				copy(r.floats(next)[lo:hi], r.floats(old)[lo:hi])
			}
			return r.floats(next)[lo:hi]
		}
		r.simd.AdamW(start(out.Param, in.Param), start(out.M, in.M), start(out.V, in.V), r.floats(in.Grad)[lo:hi],
			scalar(in.GradScale), scalar(in.Decay), scalar(in.OneMinusBeta1), scalar(in.Beta2), scalar(in.OneMinusBeta2),
			scalar(in.StepSize), scalar(in.Debias), scalar(in.Eps))
	})
}
