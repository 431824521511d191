package cuda

import (
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/fused"
)

func (b *builder) crossEntropy(op fused.CrossEntropy, in fused.CrossEntropyIn[operand], out fused.CrossEntropyOut[operand]) {
	b.overTargets("cross_entropy", op, in, out.Losses, out.LogSumExp, in.Logits, in.Targets)
}

func (b *builder) crossEntropyGrad(op fused.CrossEntropyGrad, in fused.CrossEntropyGradIn[operand], out operand) {
	b.overTargets("cross_entropy_grad", fused.CrossEntropy(op), in.CrossEntropyIn, out, in.Logits, in.Targets, in.LogSumExp, in.DLosses)
}

// overTargets checks the targets, and launches a block for each.
func (b *builder) overTargets(name string, op fused.CrossEntropy, in fused.CrossEntropyIn[operand], params ...any) {
	const maxThreads = 512
	b.checkIndices(op.Name(), in.Targets, in.Logits.Shape, len(in.Logits.Shape)-1, &op.Ignored)
	rows, classes := in.Targets.Size(), lastAxis(in.Logits)
	threads := min(ceil(classes, 8*warp)*warp, maxThreads)
	f := &function{source: kernels.Source("cross_entropy.cu"), name: name}
	b.emit(b.launch(f, min(rows, maxBlocks), threads, params, rows, classes, op.Ignored))
}
