package nn

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// Ignore is the target that [CrossEntropy] does not score, as in PyTorch.
const Ignore = -100

// CrossEntropy returns the mean of -log softmax(logits)[target] over the targets
// that are not [Ignore]. The classes are the last axis of logits.
func CrossEntropy(logits, targets *tensor.Tensor) *tensor.Tensor {
	return CrossEntropyConfig{}.Loss(logits, targets)
}

// CrossEntropyConfig holds the options of cross-entropy, which are PyTorch's.
type CrossEntropyConfig struct {
	// Ignored is the target that is not scored; nil means [Ignore].
	Ignored *int
	// Smoothing is the share of each target that is spread over all classes.
	Smoothing float64
	// Weights, if not nil, weighs each class in the mean.
	Weights *tensor.Tensor
}

// Loss is [CrossEntropy] with the options.
func (c CrossEntropyConfig) Loss(logits, targets *tensor.Tensor) *tensor.Tensor {
	ignored := *cmp.Or(c.Ignored, new(Ignore))
	logits = logits.FullPrecision()
	losses, scored := logits.CrossEntropy(targets, ignored), targets.NotEqual(ignored)
	counted := scored
	if c.Weights != nil {
		counted = c.Weights.IndexSelect(0, tensor.Where(scored, targets, 0)).Mul(scored)
		losses = losses.Mul(counted)
	}
	if c.Smoothing != 0 {
		spread := logits.LogSoftmax(-1).Neg()
		if c.Weights != nil {
			spread = spread.Mul(c.Weights)
		}
		losses = losses.Mul(1 - c.Smoothing).Add(tensor.Where(scored, spread.Mean(-1), 0).Mul(c.Smoothing))
	}
	return losses.Sum().Div(counted.Sum())
}

// sameShape refuses to broadcast, which in a loss is nearly always a mistake.
func sameShape(op string, x, targets *tensor.Tensor) *tensor.Tensor {
	if !slices.Equal(x.Shape(), targets.Shape()) {
		panic(&tensor.Error{Op: op, Shapes: [][]int{x.Shape(), targets.Shape()}, Reason: "the targets must have the shape of the predictions"})
	}
	return x.FullPrecision()
}

// MSE returns the mean of (x-targets)².
func MSE(x, targets *tensor.Tensor) *tensor.Tensor {
	return sameShape("mse", x, targets).Sub(targets).Square().Mean()
}

// L1 returns the mean of |x-targets|.
func L1(x, targets *tensor.Tensor) *tensor.Tensor {
	return sameShape("l1", x, targets).Sub(targets).Abs().Mean()
}

// Huber returns the mean of a loss that is half of MSE's for errors up to delta,
// and grows in a line beyond.
func Huber(x, targets *tensor.Tensor, delta float64) *tensor.Tensor {
	gap := sameShape("huber", x, targets).Sub(targets)
	return tensor.Where(gap.Abs().Less(delta), gap.Square().Mul(0.5), gap.Abs().Sub(delta/2).Mul(delta)).Mean()
}

// BCEWithLogits returns the mean binary cross-entropy of sigmoid(logits) against
// targets in [0, 1].
func BCEWithLogits(logits, targets *tensor.Tensor) *tensor.Tensor {
	x := sameShape("bce-with-logits", logits, targets)
	// Both terms take the same side at 0, which keeps the gradient right there.
	negative := x.Less(0)
	softplus := tensor.Where(negative, 0, x).Add(tensor.Where(negative, x, x.Neg()).Exp().Log1p())
	return softplus.Sub(x.Mul(targets)).Mean()
}
