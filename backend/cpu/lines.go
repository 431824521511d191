package cpu

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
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
	return argExtreme[T](k, s)
}

// argExtreme goes through each line a tile at a time, so it needs no memory of its own.
func argExtreme[T lane](k *simd.Kernels, s *plan.Step) kernel {
	greatest, length := s.Op == graph.ArgMax, s.In[0].Shape[s.Ints[0]]
	searched := length
	if s.In[0].Strides[s.Ints[0]] == 0 { // a broadcast line repeats its first element
		searched = 1
	}
	return byLines(k, s, func(t *tiler, _ *pool.Worker, line int, dst []int64) {
		var best T
		for start := 0; start < searched; start += tileSize {
			for i, v := range read[T](t, line*length+start, min(tileSize, searched-start)) {
				if start+i == 0 || isNaN(v) || greatest && v > best || !greatest && v < best {
					best, dst[0] = v, int64(start+i)
				}
				if isNaN(v) {
					return
				}
			}
		}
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

// eachLine calls f with a copy of each line.
func eachLine[D, T lane](k *simd.Kernels, s *plan.Step, f func(dst []D, x []T)) kernel {
	length := s.In[0].Shape[s.Ints[0]]
	return byLines(k, s, func(t *tiler, w *pool.Worker, line int, dst []D) {
		x := pool.Scratch[T](w, pool.Own, length)
		for at := 0; at < length; at += tileSize {
			copy(x[at:], read[T](t, line*length+at, min(tileSize, length-at)))
		}
		f(dst, x)
	})
}

// byLines stores what f makes of each line, which it reads from a tiler.
func byLines[D lane](k *simd.Kernels, s *plan.Step, f func(t *tiler, w *pool.Worker, line int, dst []D)) kernel {
	in, out, axis := s.In[0], s.Out[0], s.Ints[0]
	length, results := in.Shape[axis], out.Shape[axis]
	order := layout.AxisLast(len(in.Shape), axis)
	in.Layout, out.Layout = in.Permute(order), out.Permute(order)
	program := compileTiles(k, []operand{in}, nil, plan.Program{Results: []int{0}})
	output := newStream(out)
	return func(r *run) {
		r.Ranges(in.Size()/length, length, func(w *pool.Worker, lo, hi int) {
			t, dst := program.on(r, w), pool.Scratch[D](w, pool.Edge, results)
			for line := lo; line < hi; line++ {
				f(&t, w, line, dst)
				output.transfer(r, dtype.Bytes(dst), line*results, true)
			}
		})
	}
}
