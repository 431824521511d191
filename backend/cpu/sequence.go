package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/compiler/random"
)

func iotaKernel(_ *simd.Kernels, s *plan.Step) kernel {
	return func(r *run) {
		out := dense[int64](r, s.Out[0])
		for i := range out {
			out[i] = int64(i)
		}
	}
}

func uniformKernel(_ *simd.Kernels, s *plan.Step) kernel {
	out := s.Out[0]
	return func(r *run) {
		key := dense[uint64](r, s.In[0])[0]
		r.Ranges(out.Size(), 4, func(_ *pool.Worker, lo, hi int) {
			switch out.DType {
			case dtype.Float32:
				for i, dst := lo, dense[float32](r, out); i < hi; i++ {
					dst[i] = random.Float32(key, i)
				}
			case dtype.Float64:
				for i, dst := lo, dense[float64](r, out); i < hi; i++ {
					dst[i] = random.Float64(key, i)
				}
			default:
				for i, dst := lo, dense[int64](r, out); i < hi; i++ {
					dst[i] = random.Int63(key, i)
				}
			}
		})
	}
}
