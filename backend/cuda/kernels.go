package cuda

import (
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// An operand is a step's input or result.
type operand = plan.Operand

// fusedKernels lists the hand-written kernels, with the float type that each takes.
// The elementwise operations, AdamW and GELU among them, need none: each one's
// definition fuses into one kernel.
var fusedKernels = plan.Kernels[*builder]{
	plan.NewKernel(dtype.Float32, (*builder).norm),
	plan.NewKernel(dtype.Float32, (*builder).normGrad),
	plan.NewKernel(dtype.Float32, (*builder).crossEntropy),
	plan.NewKernel(dtype.Float32, (*builder).crossEntropyGrad),
	plan.NewKernel(dtype.Float32, (*builder).attention),
	plan.NewKernel(dtype.Float32, (*builder).attentionGrad),
}

func (d *device) Kernel(op fused.Op, inputs []graph.Type) (int, bool) {
	if isAttention(op) && !d.attentionFits(inputs) {
		return 0, false
	}
	return fusedKernels.Kernel(op, inputs)
}

// stepBuilders emits the commands for each kind of [plan.Step].
var stepBuilders = [graph.NumOps]func(*builder, *plan.Step){
	plan.Map:  func(b *builder, s *plan.Step) { b.elementwise(s.In, s.Out, s.Program) },
	graph.Sum: (*builder).reduction, graph.Max: (*builder).reduction, graph.Min: (*builder).reduction,
	graph.ArgMax: (*builder).lines, graph.ArgMin: (*builder).lines, graph.ArgSort: (*builder).lines, graph.CumSum: (*builder).lines,
	graph.MatMul:     (*builder).matmul,
	graph.Gather:     (*builder).gather,
	graph.ScatterAdd: (*builder).scatterAdd,
	graph.Iota:       (*builder).iota,
	graph.Uniform:    (*builder).uniform,
	graph.Exchange:   (*builder).exchange,
	graph.Await:      (*builder).await,
	graph.Call:       func(b *builder, s *plan.Step) { fusedKernels.Bind(s)(b) },
}

func lastAxis(o operand) int { return o.Shape[len(o.Shape)-1] }
