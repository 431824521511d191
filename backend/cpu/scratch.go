package cpu

import "github.com/scree-ml/scree/backend/cpu/internal/pool"

// A scratchArea hands out consecutive parts of a thread's scratch memory, each on a cache line.
type scratchArea []float32

// newScratchArea returns room for parts of the given sizes.
func newScratchArea(w *pool.Worker, sizes ...int) scratchArea {
	total := 0
	for _, n := range sizes {
		total += n + 16
	}
	return pool.Scratch[float32](w, pool.Own, total)
}

func (s *scratchArea) take(n int) []float32 {
	part := (*s)[:n]
	*s = (*s)[pool.Ceil(n, 16)*16:]
	return part
}
