package kernels

import (
	"math/bits"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// extents are a shape with the axis that is reduced in the middle.
type extents struct{ outer, length, inner int }

func (b *builder) reduction(s *plan.Step) {
	order, outer, length, inner := layout.ForReduction(s.In[0].Shape, s.Ints, warp)
	in := slices.Clone(s.In)
	for i := range in {
		in[i].Layout = in[i].Permute(order)
	}
	b.reduce(s.Name(), s.Op, routine{Program: s.Program, in: in}, extents{outer, length, inner}, s.Out[0])
}

// sumRows stores the sum of a matrix's rows.
func (b *builder) sumRows(out, matrix operand) {
	b.reduce("sum", graph.Sum, routine{Program: identity, in: []operand{matrix}}, extents{1, matrix.Shape[0], matrix.Shape[1]}, out)
}

// reduce folds what r returns.
func (b *builder) reduce(name string, op graph.Op, r routine, e extents, out operand) {
	n, step := r.vector(e.inner), 1
	if e.inner == 1 {
		n = r.vector(e.length)
		step = n
	}
	lanes, perLane := e.split(step, len(r.out) > 0)
	chunk := lanes * perLane * step
	chunks, dst := max(ceil(e.length, chunk), 1), out
	if chunks > 1 {
		dst = b.scratch(dtype.Accumulator(out.DType), e.outer, chunks, e.inner)
	}
	source, operands := b.generate(r, n)
	loads := max(unroll, 4/len(r.in))
	k := newKernel("reduce", "reduce.cu", append(folding(op, dst.DType), source, macro("UNROLL", loads))...)
	b.enqueue(name, k, ceil(dst.Size()*step/n*lanes, blockSize), blockSize, r.in, append(slices.Clip(r.out), dst),
		dst, dst.Size(), e.length, e.inner, chunk, chunks, lanes, operands)
	if chunks > 1 {
		b.reduce(op.String(), op, routine{Program: identity, in: []operand{dst}}, extents{e.outer, chunks, e.inner}, out)
	}
}

// split returns how many threads share a chunk, and how many vectors each takes.
// A vector is step elements of the length.
func (e extents) split(step int, stores bool) (lanes, perLane int) {
	const fewResults = 1 << 14
	atMost := func(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }
	switch {
	case e.inner == 1:
		return min(atMost(e.length/step/2), blockSize), 16
	case e.outer*e.inner <= fewResults && e.length <= 1024: // one level is enough, if many threads share each column
		return min(atMost(e.length/4), 64), 16
	case stores: // more blocks balance the longer work
		return min(atMost(e.length/8), 8), 8
	}
	return min(atMost(e.length/8), 8), 16
}

// folding returns the definitions that reduce.cu needs for results of type out.
func folding(op graph.Op, out dtype.DType) []string {
	lowest, highest := "(-0x7fffffffffffffffll - 1)", "0x7fffffffffffffffll"
	if out.IsFloat() {
		lowest, highest = "NEGATIVE_INF", "-NEGATIVE_INF"
	}
	combine, neutral := "add", "0"
	switch op {
	case graph.Max:
		combine, neutral = "maximum", lowest
	case graph.Min:
		combine, neutral = "minimum", highest
	}
	return []string{typedef("Sum", dtype.Accumulator(out)), typedef("Out", out), macro("COMBINE", combine), macro("NEUTRAL", neutral)}
}
