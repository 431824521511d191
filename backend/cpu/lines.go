package cpu

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/plan"
)

// lineKernel runs the primitives that need a whole line along an axis at once.
func lineKernel(k *simd.Kernels, s *plan.Step) kernel {
	switch laneOf(s.In[0].DType) {
	case dtype.Float32:
		return lineKernelOf[float32, float64](k, s)
	case dtype.Float64:
		return lineKernelOf[float64, float64](k, s)
	}
	return lineKernelOf[int64, int64](k, s)
}

func lineKernelOf[T, A lane](k *simd.Kernels, s *plan.Step) kernel {
	switch s.Op {
	case graph.CumSum: // of a type that is its own lane
		return eachLine(k, s, func(dst, x []T) {
			var sum A
			for i, v := range x {
				sum += A(v)
				dst[i] = T(sum)
			}
		})
	case graph.ArgSort:
		sign := 1 - 2*s.Ints[1]
		return eachLine(k, s, func(dst []int64, x []T) {
			for i := range dst {
				dst[i] = int64(i)
			}
			slices.SortStableFunc(dst, func(a, b int64) int { return sign * compare(x[a], x[b]) })
		})
	}
	greatest := s.Op == graph.ArgMax
	return eachLine(k, s, func(dst []int64, x []T) {
		best := 0
		for i, v := range x {
			if isNaN(v) {
				best = i
				break
			}
			if greatest && v > x[best] || !greatest && v < x[best] {
				best = i
			}
		}
		dst[0] = int64(best)
	})
}

func isNaN[T lane](x T) bool { return math.IsNaN(float64(x)) }

// compare puts NaN last.
func compare[T lane](a, b T) int {
	switch {
	case a < b || isNaN(b) && !isNaN(a):
		return -1
	case a > b || isNaN(a) && !isNaN(b):
		return 1
	}
	return 0
}

func eachLine[D, T lane](k *simd.Kernels, s *plan.Step, f func(dst []D, x []T)) kernel {
	in, out, axis := s.In[0], s.Out[0], s.Ints[0]
	length, results := in.Shape[axis], out.Shape[axis]
	order := layout.AxisLast(len(in.Shape), axis)
	in.Layout, out.Layout = in.Permute(order), out.Permute(order)
	program := compileTiles(k, []operand{in}, plan.Program{Results: []int{0}}, false)
	output := newStream(out)
	return func(r *run) {
		r.Ranges(in.Size()/length, length, func(w *pool.Worker, lo, hi int) {
			t := program.on(r, w)
			x, dst := pool.Scratch[T](w, pool.Own, length), pool.Scratch[D](w, pool.Edge, results)
			for line := lo; line < hi; line++ {
				for at := 0; at < length; at += tileSize {
					copy(x[at:], read[T](&t, line*length+at, min(tileSize, length-at)))
				}
				f(dst, x)
				output.transfer(r, dtype.Bytes(dst), line*results, true)
			}
		})
	}
}
