package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/fused"
)

func lastAxis(o operand) int { return o.Shape[len(o.Shape)-1] }

// logSumExp returns the largest element of x, and log Σexp(x - largest). It leaves
// those exponentials in exps, which may be x.
//
// The sum is one float32 vector from end to end, as PyTorch's is. Summing in
// blocks is nearer to float64, but over a large vocabulary the difference is
// enough to part a fine-tune's gradient norm from PyTorch's by 1% in 20 steps.
func logSumExp(k *simd.Kernels, exps, x []float32) (largest float32, logSum float64) {
	largest = k.Largest(x)
	return largest, math.Log(float64(k.ExpSum(exps, x, largest, 1, 1)))
}

func softmax(r *run, op fused.Softmax, in, out operand) {
	k, ys, xs, width := r.simd, r.floats(out), r.floats(in), lastAxis(in)
	r.Ranges(len(xs)/width, 4*width, func(w *pool.Worker, lo, hi int) {
		for row := lo; row < hi; row++ {
			y, x := ys[row*width:][:width], xs[row*width:][:width]
			largest, logSum := logSumExp(k, pool.Scratch[float32](w, pool.Own, width), x)
			k.Affine(y, x, 1, -largest)
			if op.Log {
				k.Affine(y, y, 1, float32(-logSum))
			} else {
				k.Exp(y, y)
				k.Affine(y, y, float32(math.Exp(-logSum)), 0)
			}
		}
	})
}
