package cuda

import (
	"slices"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/plan"
)

var identity = plan.Program{Results: []int{0}}

// operands returns the parameters of a generated kernel.
func (b *builder) operands(operands []operand) (params []any) {
	for _, o := range operands {
		if kernels.Strided(o) {
			params = append(params, b.view(o))
		} else {
			params = append(params, o)
		}
	}
	return params
}

func (b *builder) elementwise(in, out []operand, p plan.Program) {
	b.emit(b.elementwiseLater(in, out, p))
}

func (b *builder) elementwiseLater(in, out []operand, p plan.Program) command {
	count := out[0].Size()
	return b.eachLater(&function{source: kernels.Map(in, out, p), name: "map"}, count, count, b.operands(in), b.operands(out))
}

// denseCopy returns o in the step's scratch memory.
func (b *builder) denseCopy(o operand) operand {
	dst := b.scratch(o.DType, o.Shape...)
	b.elementwise([]operand{o}, []operand{dst}, identity)
	return dst
}

func (b *builder) reduction(s *plan.Step) { b.reduce(s.Op, s.Ints, s.In, s.Program, s.Out[0]) }

func (b *builder) reduce(op graph.Op, axes []int, in []operand, p plan.Program, out operand) {
	order, outer, length, inner := layout.ForReduction(in[0].Shape, axes, warp)
	in = slices.Clone(in)
	for i := range in {
		in[i].Layout = in[i].Permute(order)
	}
	for {
		const perThread = 64
		lanes := 1
		if inner == 1 && length >= warp {
			lanes = warp
		}
		chunk := perThread * lanes
		chunks, dst := max(ceil(length, chunk), 1), out
		if chunks > 1 {
			dst = b.scratch(dtype.Accumulator(out.DType), outer, chunks, inner)
		}
		f := &function{source: kernels.Reduce(op, in, p, dst.DType), name: "reduce"}
		b.each(f, dst.Size()*lanes, dst, dst.Size(), length, inner, chunk, chunks, lanes, b.operands(in))
		if chunks == 1 {
			return
		}
		in, p, length = []operand{dst}, identity, chunks
	}
}

// lines builds the primitives that need a whole line along an axis.
func (b *builder) lines(s *plan.Step) {
	in, out, length := s.In[0], s.Out[0], s.In[0].Shape[s.Ints[0]]
	order, count := layout.AxisLast(len(in.Shape), s.Ints[0]), in.Size()
	in.Layout, out.Layout = in.Permute(order), out.Permute(order)
	sum := dtype.Int64
	if in.DType.IsFloat() {
		sum = dtype.Float64
	}
	source, lines := kernels.Source("lines.cu", kernels.Type("T", in.DType), kernels.Type("Sum", sum)), count/length
	switch s.Op {
	case graph.CumSum:
		b.each(&function{source: source, name: "cumsum"}, lines*warp, b.view(out), b.view(in), lines, length)
	case graph.ArgSort:
		to, from := out, b.scratch(dtype.Int64, count)
		for run := 2; run < length; run *= 2 { // so that the last pass writes out
			to, from = from, to
		}
		for run := 1; run < max(length, 2); run *= 2 {
			b.each(&function{source: source, name: "merge_pass"}, count, b.view(to), b.view(from), b.view(in), count, length, run, s.Ints[1])
			to, from = from, to
		}
	default:
		b.each(&function{source: source, name: "arg_extreme"}, lines*warp, b.view(out), b.view(in), lines, length, s.Op == graph.ArgMax)
	}
}
