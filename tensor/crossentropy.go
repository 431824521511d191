package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
)

// CrossEntropy returns -log softmax(t)[target] for each of the integer targets,
// which have t's shape without its last axis, the classes. A target equal to
// ignored has loss 0; any other that is not a class is an error on evaluation.
func (t *Tensor) CrossEntropy(targets *Tensor, ignored int) *Tensor {
	op := fused.CrossEntropy{Ignored: ignored}
	u := checkOperands(op.Name(), t, targets)
	last := u.axisOf(-1, t.Rank())
	if !slices.Equal(t.shape()[:last], targets.shape()) || t.Dim(last) == 0 {
		u.fail("needs logits of shape [..., classes] and targets of shape [...]")
	}
	logits := t.real()
	return call(crossEntropy, op, crossEntropyIn{Logits: logits, Targets: targets.asIndex(u)}).Losses.CastLike(logits)
}

type (
	crossEntropyIn     = fused.CrossEntropyIn[*Tensor]
	crossEntropyOut    = fused.CrossEntropyOut[*Tensor]
	crossEntropyGradIn = fused.CrossEntropyGradIn[*Tensor]
)

var crossEntropy = fused.DefineWithBackward(
	func(op fused.CrossEntropy, in crossEntropyIn) crossEntropyOut {
		ignored, logSumExp := in.Targets.Equal(op.Ignored), in.Logits.LogSumExp(-1)
		picked := in.Logits.Gather(-1, Where(ignored, 0, in.Targets).Unsqueeze(-1)).Squeeze(-1)
		return crossEntropyOut{Losses: Where(ignored, 0, logSumExp.Sub(picked)), LogSumExp: logSumExp}
	},
	func(op fused.CrossEntropy, in crossEntropyIn, out crossEntropyOut, dlosses *Tensor) crossEntropyIn {
		return crossEntropyIn{
			Logits: call(crossEntropyGrad, fused.CrossEntropyGrad(op), crossEntropyGradIn{CrossEntropyIn: in, LogSumExp: out.LogSumExp, DLosses: dlosses}),
		}
	})

var crossEntropyGrad = fused.Define(func(op fused.CrossEntropyGrad, in crossEntropyGradIn) *Tensor {
	targets := in.Targets.Unsqueeze(-1)
	excess := in.Logits.Sub(in.LogSumExp.Unsqueeze(-1)).Exp().Sub(targets.Equal(Arange(in.Logits.Dim(-1))))
	return Where(targets.Equal(op.Ignored), 0, excess.Mul(in.DLosses.Unsqueeze(-1)))
})
