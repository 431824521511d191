package kernels

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// mergeWays is how many runs a pass of the sort merges.
const mergeWays = 8

func lineKernel(name string, d dtype.DType) Kernel {
	sum := dtype.Int64
	if d.IsFloat() {
		sum = dtype.Float64
	}
	return newKernel(name, "lines.cu", typedef("T", d), typedef("Sum", sum), macro("WAYS", mergeWays))
}

// lines builds the primitives that need a whole line along an axis.
func (b *builder) lines(s *plan.Step) {
	in, out, length := s.In[0], s.Out[0], s.In[0].Shape[s.Ints[0]]
	order, lines := layout.AxisLast(len(in.Shape), s.Ints[0]), in.Size()/length
	in.Layout, out.Layout = in.Permute(order), out.Permute(order)
	switch s.Op {
	case graph.CumSum:
		b.each(lineKernel("cumsum", in.DType), lines*warp, b.view(out), b.view(in), lines, length)
	case graph.ArgSort:
		b.argSort(out, in, s.Ints[1] != 0)
	default:
		b.each(lineKernel("arg_extreme", in.DType), lines*warp, b.view(out), b.view(in), lines, length, s.Op == graph.ArgMax)
	}
}

// argSort sorts along the last axis.
func (b *builder) argSort(out, in operand, descending bool) {
	length, count := lastOf(in.Shape), in.Size()
	to, from := out, b.scratch(dtype.Int64, count)
	for run := mergeWays; run < length; run *= mergeWays { // so that the last pass writes out
		to, from = from, to
	}
	for run := 1; run < max(length, 2); run *= mergeWays {
		b.each(lineKernel("merge_pass", in.DType), count, b.view(to), b.view(from), b.view(in), count, length, run, descending)
		to, from = from, to
	}
}
