package kernels

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

const maxNormThreads = 512

// fitsRegisters reports whether a block can hold a row of the first input.
func fitsRegisters(inputs []graph.Type) bool { return lastOf(inputs[0].Shape) <= 1<<14 }

// spread returns the threads of a block that holds a row of vectors, and how many
// each holds: no more than it should, if there can be enough threads.
func spread(vectors, should int) (threads, held int) {
	threads = min(roundUp(ceil(vectors, should), warp), maxNormThreads)
	return threads, ceil(vectors, threads)
}

func normKernel(name string, x, y operand, held int, definitions ...string) Kernel {
	return newKernel(name, "norm.cu", append(definitions, typedef("X", x.DType), typedef("Y", y.DType), macro("HELD", held))...)
}

func (b *builder) norm(op fused.Norm, in fused.NormIn[operand], out fused.NormOut[operand]) {
	width, n := lastOf(in.X.Shape), vectorFor(perAccess(out.Y.DType), in.X, in.Weight, in.Bias)
	threads, held := spread(width/n, 24/n)
	k := normKernel("layer_norm", in.X, out.Y, held, macro("VECTOR", n))
	b.launch(k, out.Mean.Size(), threads, out.Y, out.Mean, out.Rstd, in.X, in.Weight, in.Bias, width, op.Eps, op.RMS)
}

func (b *builder) normGrad(op fused.NormGrad, in fused.NormGradIn[operand], out fused.NormGradOut[operand]) {
	epilogue, sum := b.epilogue(out.DX)
	rows, width, n := in.Mean.Size(), lastOf(in.X.Shape), vectorFor(epilogue.fullVector(), in.X, in.DY, in.Weight)
	threads, held := spread(width/n, 8/n)
	blocks := min(rows, b.gpu.Multiprocessors*max(640/threads, 1))
	source, operands := b.generate(epilogue, n)
	sums, partial := []operand{out.DWeight, out.DBias, sum}, make([]operand, 3)
	for i := range sums {
		if !sums[i].Absent() {
			partial[i] = b.scratch(dtype.Float32, blocks, width)
		}
	}
	k := normKernel("layer_norm_grad", in.X, in.DY, held, source,
		macro("GRADIENT", true), macro("PARAMETERS", !out.DWeight.Absent() || !out.DBias.Absent()), macro("SUMS", !sum.Absent()))
	b.launch(k, blocks, threads, partial[0], partial[1], partial[2], in.X, in.Weight, in.Mean, in.Rstd, in.DY, rows, width, op.RMS, operands)
	for i := range sums {
		if !sums[i].Absent() {
			b.sumRows(sums[i], partial[i])
		}
	}
}

// epilogue returns the routine that takes the current step's first result, and stores it unless
// that is absent; and where the column sums of what it returns go, which may be absent too.
func (b *builder) epilogue(result operand) (r routine, sum operand) {
	s := &b.plan.Steps[b.step]
	stored := s.Out[:len(s.Out)-s.Sums]
	r = routine{Program: s.Program, in: s.In[len(s.In)-s.Epilogue.In:], out: stored[len(stored)-s.Epilogue.Out:], given: true}
	if !result.Absent() {
		r.Program, r.out = plan.Program{Instrs: r.Instrs, Results: slices.Concat([]int{0}, r.Results)}, slices.Concat([]operand{result}, r.out)
	}
	if s.Sums > 0 {
		sum = s.Out[len(stored)]
	}
	return r, sum
}
