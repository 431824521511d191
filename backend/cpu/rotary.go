package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// rotary takes all the heads of one position together, as they are stored.
func rotary(r *run, op fused.Rotary, in fused.RotaryIn[operand], out operand) {
	heads, positions, half := out.Shape[1], out.Shape[2], out.Shape[3]/2
	first, second := 0, half
	if op.Inverse { // which is the same turn with the two halves swapped
		first, second = half, 0
	}
	r.Ranges(out.Shape[0]*positions, 2*heads*half, func(w *pool.Worker, lo, hi int) {
		spare := spareRows(w, 2*half)
		for i := lo; i < hi; i++ {
			headsOf := func(o *operand) gemm.Matrix {
				m := floatMemory(r, o)
				m.Cols, m.RowStride, m.Offset = o.Shape[3], o.Strides[1], o.Offset+i/positions*o.Strides[0]+i%positions*o.Strides[2]
				return m
			}
			ys, xs, cos, sin := headsOf(&out), headsOf(&in.X), headsOf(&in.Cos), headsOf(&in.Sin)
			for head := range heads {
				y, x := ys.Target(head, spare.Row(0)), xs.Load(head, spare.Row(1))
				r.simd.Rotate(y[first:][:half], y[second:], x[first:], x[second:], cos.Row(head), sin.Row(head))
				ys.Store(head, y)
			}
		}
	})
}
