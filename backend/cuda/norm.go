package cuda

import (
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

func (b *builder) norm(op fused.Norm, in fused.NormIn[operand], out fused.NormOut[operand]) {
	f, rows := &function{source: kernels.Source("layer_norm.cu"), name: "layer_norm"}, out.Mean.Size()
	b.each(f, rows*warp, out.Y, out.Mean, out.Rstd, in.X, in.Weight, in.Bias, rows, lastAxis(in.X), op.Eps, op.RMS)
}

func (b *builder) normGrad(op fused.NormGrad, in fused.NormGradIn[operand], out fused.NormGradOut[operand]) {
	rows, width := in.Mean.Size(), lastAxis(in.X)
	table := func(o operand) operand { // as [rows, width]
		o.Layout, _ = o.Reshape([]int{rows, o.Size() / rows})
		o.Layout = o.Broadcast([]int{rows, width})
		return o
	}
	if !out.DWeight.Absent() { // Σ (x - mean)·rstd·dy
		step := func(op graph.Op, args ...int) plan.Instr { return plan.Instr{Op: op, DType: dtype.Float32, Args: args} }
		product := plan.Program{Instrs: []plan.Instr{step(graph.Sub, 0, 1), step(graph.Mul, 4, 2), step(graph.Mul, 5, 3)}, Results: []int{6}}
		b.reduce(graph.Sum, []int{0}, []operand{table(in.X), table(in.Mean), table(in.Rstd), table(in.DY)}, product, out.DWeight)
	}
	if !out.DBias.Absent() {
		b.reduce(graph.Sum, []int{0}, []operand{table(in.DY)}, identity, out.DBias)
	}
	// This comes last, because it may write over x or dy.
	f := &function{source: kernels.Source("layer_norm.cu"), name: "layer_norm_grad"}
	b.each(f, rows*warp, out.DX, in.X, in.Weight, in.Mean, in.Rstd, in.DY, rows, width, op.RMS)
}
