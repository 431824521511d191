package nn

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// CTC returns the connectionist temporal classification loss: the negative log probability of all
// the alignments of each target, divided by its length, and averaged over the batch. As in PyTorch,
// logProbs is [time, batch, classes], targets is [batch, longest], and the lengths are [batch].
func CTC(logProbs, targets, inputLengths, targetLengths *tensor.Tensor) *tensor.Tensor {
	return CTCConfig{}.Loss(logProbs, targets, inputLengths, targetLengths)
}

// CTCConfig holds the options of [CTC], which are PyTorch's.
type CTCConfig struct {
	Blank int // the class that stands for no label
	// ZeroInfinity gives a target that is too long for its input a loss of 0, in place of +Inf.
	ZeroInfinity bool
}

// Loss is [CTC] with the options.
func (c CTCConfig) Loss(logProbs, targets, inputLengths, targetLengths *tensor.Tensor) *tensor.Tensor {
	if logProbs.Rank() != 3 || targets.Rank() != 2 || targets.Dim(0) != logProbs.Dim(1) ||
		!slices.Equal(inputLengths.Shape(), targets.Shape()[:1]) || !slices.Equal(targetLengths.Shape(), targets.Shape()[:1]) {
		misuse("ctc", "needs [time, batch, classes], targets of [batch, longest], and two lengths of [batch]", logProbs, targets, inputLengths, targetLengths)
	}
	const never = -1e30 // the log of 0; a finite one keeps NaN out of the gradient
	logProbs, lengths := logProbs.FullPrecision(), targetLengths.Unsqueeze(1)
	// The states are the labels, with a blank before, between and after them.
	labels := tensor.Where(tensor.Arange(targets.Dim(1)).Less(lengths), targets, c.Blank)
	states := tensor.Stack(2, tensor.FullLike(labels, c.Blank), labels).Flatten(1, 2).Pad(1, 0, 1, c.Blank)
	earlier := func(x *tensor.Tensor, by int, border tensor.Operand) *tensor.Tensor {
		return x.Pad(1, by, 0, border).Narrow(1, 0, states.Dim(1))
	}
	maySkip, emitted := states.NotEqual(earlier(states, 2, c.Blank)), logProbs.Gather(2, states.Unsqueeze(0)).Clamp(never, nil)
	// alpha is the log probability of being in each state.
	alpha := tensor.Full(logProbs.DType(), 0, states.Dim(0), 1).Pad(1, 0, states.Dim(1)-1, never)
	alphas := []*tensor.Tensor{alpha}
	for t := range logProbs.Dim(0) {
		ways := tensor.Stack(0, alpha, earlier(alpha, 1, never), tensor.Where(maySkip, earlier(alpha, 2, never), never))
		alpha = ways.LogSumExp(0).Add(emitted.Index(0, t))
		alphas = append(alphas, alpha)
	}
	last := tensor.Stack(0, alphas...).Gather(0, inputLengths.Reshape(1, -1, 1)).Squeeze(0)
	// An alignment ends in the last label, or in the blank after it.
	losses := last.Pad(1, 1, 0, never).Gather(1, lengths.Mul(2).Add(tensor.Arange(2))).LogSumExp(1).Neg()
	impossible := math.Inf(1)
	if c.ZeroInfinity {
		impossible = 0
	}
	return tensor.Where(losses.Greater(-never/2), impossible, losses).Div(targetLengths.Clamp(1, nil)).Mean()
}
