package tensor

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// LinearCrossEntropy returns the mean cross-entropy of the logits t·weightᵀ + bias,
// over the targets that are not ignored, without ever holding all the logits. The
// weight is [classes, width], or that in blocks; the bias is [classes] or nil, and the integer targets
// have t's shape without its last axis. The result is never of a half type.
//
// A CPU computes logits only for the targets that are scored.
func (t *Tensor) LinearCrossEntropy(weight, bias, targets *Tensor, ignored int) *Tensor {
	return t.CappedLinearCrossEntropy(weight, bias, targets, ignored, 0)
}

// CappedLinearCrossEntropy is LinearCrossEntropy with each logit y turned into
// softCap·tanh(y/softCap), unless softCap is 0.
func (t *Tensor) CappedLinearCrossEntropy(weight, bias, targets *Tensor, ignored int, softCap float64) *Tensor {
	op := fused.LinearCrossEntropy{Ignored: ignored, SoftCap: softCap}
	u := checkOperands(op.Name(), t, weight, targets)
	last := u.axisOf(-1, t.Rank())
	matrix := weight
	if weight.BlockFormat() != "" {
		matrix = weight.Dequantize() // for its type alone
	}
	switch {
	case matrix.Rank() != 2 || matrix.Dim(0) == 0 || matrix.Dim(1) != t.Dim(last) || !slices.Equal(t.shape()[:last], targets.shape()):
		u.fail("needs inputs of shape [..., width], a weight of shape [classes, width] and targets of shape [...]")
	case bias != nil && !slices.Equal(bias.shape(), weight.shape()[:1]):
		u.fail("the bias has shape %v, and not one element for each class", bias.shape())
	}
	d := dtype.Promote(t.real().DType(), matrix.DType())
	if matrix == weight {
		weight = weight.Cast(d)
	}
	in := linearCrossEntropyIn{
		Hidden: t.Cast(d).reshape([]int{targets.Size(), t.Dim(last)}), Weight: weight, Targets: targets.asIndex(u).Flatten(0, -1),
	}
	if bias != nil {
		in.Bias = bias.Cast(d)
	}
	in.Scale = in.Targets.NotEqual(ignored).Sum().Cast(dtype.Accumulator(d)).Reciprocal()
	return call(linearCrossEntropy, op, in).Loss
}

type (
	linearCrossEntropyIn  = fused.LinearCrossEntropyIn[*Tensor]
	linearCrossEntropyOut = fused.LinearCrossEntropyOut[*Tensor]
)

// maxTileLogits bounds the logits that the definition holds at once.
const maxTileLogits = 1 << 26

var linearCrossEntropy = fused.DefineWithBackward(
	func(op fused.LinearCrossEntropy, in linearCrossEntropyIn) linearCrossEntropyOut {
		if in.Weight.DType() == Uint8 {
			in.Weight = in.Weight.Dequantize()
		}
		tiles := 1 + in.Targets.Size()/max(maxTileLogits/in.Weight.Dim(0), 1)
		tiles = min(tiles, max(in.Targets.Size(), 1))
		hidden, targets := in.Hidden.Chunk(0, tiles), in.Targets.Chunk(0, tiles)
		var total linearCrossEntropyOut
		var dhidden []*Tensor
		for i := range tiles {
			logits := hidden[i].MatMul(in.Weight.T())
			if in.Bias != nil {
				logits = logits.Add(in.Bias)
			}
			var tanh *Tensor
			if op.SoftCap != 0 {
				tanh = logits.Div(op.SoftCap).Tanh()
				logits = tanh.Mul(op.SoftCap)
			}
			scored := crossEntropyIn{Logits: logits, Targets: targets[i]}
			out := call(crossEntropy, fused.CrossEntropy{Ignored: op.Ignored}, scored)
			dlogits := call(crossEntropyGrad, fused.CrossEntropyGrad{Ignored: op.Ignored},
				crossEntropyGradIn{CrossEntropyIn: scored, LogSumExp: out.LogSumExp, DLosses: in.Scale.broadcast(targets[i].shape())})
			if tanh != nil {
				dlogits = dlogits.Sub(dlogits.Mul(tanh.Square()))
			}
			dhidden = append(dhidden, dlogits.MatMul(in.Weight))
			total.Loss = addTo(total.Loss, out.Losses.Sum().Mul(in.Scale))
			total.DWeight = addTo(total.DWeight, dlogits.T().MatMul(hidden[i]))
			total.DBias = addTo(total.DBias, dlogits.Sum(0))
		}
		total.DHidden = Cat(0, dhidden...)
		return total
	},
	func(_ fused.LinearCrossEntropy, in linearCrossEntropyIn, out linearCrossEntropyOut, dloss *Tensor) linearCrossEntropyIn {
		grads := linearCrossEntropyIn{Hidden: out.DHidden.Mul(dloss), Bias: out.DBias.Mul(dloss)}
		if in.Weight.DType() != Uint8 {
			grads.Weight = out.DWeight.Mul(dloss)
		}
		return grads
	})

// addTo adds a term to a sum that may be nil.
func addTo(sum, term *Tensor) *Tensor {
	if sum == nil {
		return term
	}
	return sum.Add(term)
}
