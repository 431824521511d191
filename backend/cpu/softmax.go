package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

func lastAxis(o plan.Operand) int { return o.Shape[len(o.Shape)-1] }

// logSumExp returns the largest element of x, and log Σexp(x - largest).
//
// The sum is one float32 vector from end to end, as PyTorch's is. Summing in
// blocks is nearer to float64, but over a large vocabulary the difference is
// enough to part a fine-tune's gradient norm from PyTorch's by 1% in 20 steps.
func logSumExp(k *simd.Kernels, w *pool.Worker, x []float32) (largest float32, logSum float64) {
	largest = k.Largest(x)
	return largest, math.Log(float64(k.ExpSum(pool.Scratch[float32](w, pool.Own, len(x)), x, largest, 1, 1)))
}

func softmaxKernel(s *plan.Step) kernel {
	width := lastAxis(s.In[0])
	return func(r *run) error {
		k, out, in := r.simd, dense[float32](r, s.Out[0]), dense[float32](r, s.In[0])
		r.Ranges(len(in)/width, 4*width, func(w *pool.Worker, lo, hi int) {
			for row := lo; row < hi; row++ {
				y, x := out[row*width:][:width], in[row*width:][:width]
				largest, logSum := logSumExp(k, w, x)
				k.Affine(y, x, 1, -largest)
				if s.Kernel == graph.LogSoftmax {
					k.Affine(y, y, 1, float32(-logSum))
				} else {
					k.Exp(y, y)
					k.Affine(y, y, float32(math.Exp(-logSum)), 0)
				}
			}
		})
		return nil
	}
}

// checkedTargets returns the targets, once each is known to be a class or ignored.
func checkedTargets(r *run, s *plan.Step) (targets []int64, ignored int64, err error) {
	targets, ignored = dense[int64](r, s.In[1]), int64(s.Settings[0])
	for _, target := range targets {
		if target != ignored && (target < 0 || target >= int64(lastAxis(s.In[0]))) {
			shape := s.In[0].Shape
			return nil, 0, &backend.IndexError{Op: graph.CrossEntropy, Index: target, Axis: len(shape) - 1, Shape: shape}
		}
	}
	return targets, ignored, nil
}

func crossEntropyKernel(s *plan.Step) kernel {
	classes := lastAxis(s.In[0])
	return func(r *run) error {
		targets, ignored, err := checkedTargets(r, s)
		logits, losses, totals := dense[float32](r, s.In[0]), dense[float32](r, s.Out[0]), dense[float32](r, s.Out[1])
		r.Ranges(len(targets), 4*classes, func(w *pool.Worker, lo, hi int) {
			for row := lo; row < hi; row++ {
				x := logits[row*classes:][:classes]
				largest, logSum := logSumExp(r.simd, w, x)
				totals[row], losses[row] = float32(float64(largest)+logSum), 0
				if targets[row] != ignored {
					losses[row] = float32(float64(largest) - float64(x[targets[row]]) + logSum)
				}
			}
		})
		return err
	}
}

func crossEntropyGradKernel(s *plan.Step) kernel {
	classes := lastAxis(s.In[0])
	return func(r *run) error {
		targets, ignored, err := checkedTargets(r, s)
		logits, totals, dlosses := dense[float32](r, s.In[0]), dense[float32](r, s.In[2]), dense[float32](r, s.In[3])
		dlogits := dense[float32](r, s.Out[0])
		r.Ranges(len(targets), 4*classes, func(_ *pool.Worker, lo, hi int) {
			for row := lo; row < hi; row++ {
				dx := dlogits[row*classes:][:classes]
				if targets[row] == ignored {
					clear(dx)
					continue
				}
				r.simd.ExpSum(dx, logits[row*classes:][:classes], totals[row], 1, dlosses[row])
				dx[targets[row]] -= dlosses[row]
			}
		})
		return err
	}
}
