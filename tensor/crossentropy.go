package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
)

// CrossEntropy returns -log softmax(t)[target] for each of the integer targets,
// which have t's shape without its last axis, the classes. A target equal to
// ignored has loss 0; any other that is not a class is an error on evaluation.
func (t *Tensor) CrossEntropy(targets *Tensor, ignored int) *Tensor {
	u := use(graph.CrossEntropy, t, targets)
	last := u.axisOf(-1, t.Rank())
	if !slices.Equal(t.shape()[:last], targets.shape()) || t.Dim(last) == 0 {
		u.fail("needs logits of shape [..., classes] and targets of shape [...]")
	}
	return t.precisely(func(logits *Tensor) *Tensor {
		perTarget := graph.Type{DType: logits.DType(), Shape: targets.shape()}
		return call(crossEntropy, []float64{float64(ignored)}, []graph.Type{perTarget, perTarget}, logits, targets.asIndex(u))[0]
	})
}

var crossEntropy = graph.NewComposite(graph.CrossEntropy,
	func(settings []float64, in []*Tensor) []*Tensor {
		logits, targets := in[0], in[1]
		skipped, total := targets.Equal(int(settings[0])), logits.LogSumExp(-1)
		picked := logits.Gather(-1, Where(skipped, 0, targets).Unsqueeze(-1)).Squeeze(-1)
		return []*Tensor{Where(skipped, 0, total.Sub(picked)), total}
	},
	func(settings []float64, in, out []*Tensor, dlosses *Tensor) []*Tensor {
		return []*Tensor{call(crossEntropyGrad, settings, typesOf(in[0]), in[0], in[1], out[1], dlosses)[0], nil}
	})

var crossEntropyGrad = graph.NewComposite(graph.CrossEntropyGrad, func(settings []float64, in []*Tensor) []*Tensor {
	logits, targets, total, dlosses := in[0], in[1].Unsqueeze(-1), in[2].Unsqueeze(-1), in[3].Unsqueeze(-1)
	excess := logits.Sub(total).Exp().Sub(targets.Equal(Arange(logits.Dim(-1))))
	return []*Tensor{Where(targets.Equal(int(settings[0])), 0, excess.Mul(dlosses))}
}, nil)
