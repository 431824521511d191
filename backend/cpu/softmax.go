package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

func lastAxis(o operand) int { return o.Shape[len(o.Shape)-1] }

// logSumExp returns the largest element of x, and log Σexp(x - largest). It leaves
// the exponentials in exps, which may be x.
//
// It adds up short blocks in float64. One float32 sum would lose the many small terms
// of a large vocabulary, which moves a fine-tune's gradient norm by 1% in 20 steps.
func logSumExp(k *simd.Kernels, exps, x []float32) (largest float32, logSum float64) {
	const block = 256
	largest, sum := k.Largest(x), 0.0
	for first := 0; first < len(x); first += block {
		sum += float64(k.ExpSum(exps[first:min(first+block, len(x))], x[first:], largest, 1, 1))
	}
	return largest, math.Log(sum)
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
