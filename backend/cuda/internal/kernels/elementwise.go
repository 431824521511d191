package kernels

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// unroll is how many vectors of each input a thread loads before it uses them.
const unroll = 2

func (b *builder) mapStep(s *plan.Step) {
	r := routine{Program: s.Program, in: s.In, out: s.Out[:len(s.Out)-s.Sums]}
	if s.Sums == 0 {
		b.elementwise(s.Name(), r)
		return
	}
	b.reduce(s.Name()+"+sum", graph.Sum, r, extents{1, s.In[0].Size() / s.Columns(), s.Columns()}, s.Out[len(r.out)])
}

func (b *builder) elementwise(name string, r routine) {
	count := r.out[0].Size()
	n := r.vector(count)
	source, operands := b.generate(r, n)
	threads := ceil(count, n*unroll)
	b.enqueue(name, newKernel("map", "map.cu", source, macro("UNROLL", unroll)), ceil(threads, blockSize), threadsFor(threads), r.in, r.out, count, operands)
}

// copy converts src to the type of dst.
func (b *builder) copy(dst, src operand) operand {
	b.elementwise("copy", routine{Program: identity, in: []operand{src}, out: []operand{dst}})
	return dst
}

// sum stores the sum of some terms.
func (b *builder) sum(dst operand, terms ...operand) {
	r, total := routine{in: terms, out: []operand{dst}}, 0
	for i := 1; i < len(terms); i++ {
		r.Instrs = append(r.Instrs, plan.Instr{Op: graph.Add, DType: dtype.Accumulator(dst.DType), Args: []int{total, i}})
		total = len(terms) + i - 1
	}
	r.Results = []int{total}
	b.elementwise("add", r)
}
