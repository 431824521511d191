package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

func exchangeKernel(_ *simd.Kernels, s *plan.Step) kernel {
	return func(r *run) {
		buffers := make([][]byte, len(s.Out))
		for i, o := range s.Out {
			buffers[i] = r.memory(o.Slot)
		}
		r.exchanges = append(r.exchanges, r.group.Start(s.Exchange(), buffers...))
	}
}

func awaitKernel(_ *simd.Kernels, s *plan.Step) kernel {
	return func(r *run) { r.err = r.await(s.Ints[0]) }
}

// await returns once the first count exchanges have let go of their memory.
func (r *run) await(count int) (err error) {
	for ; r.awaited < count; r.awaited++ {
		if failure := r.exchanges[r.awaited](); err == nil {
			err = failure
		}
	}
	return err
}
