package nn

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// Ignore is the target that [CrossEntropy] does not score, as in PyTorch.
const Ignore = -100

// CrossEntropy returns the mean of -log softmax(logits)[target] over the targets
// that are not [Ignore]. The classes are the last axis of logits. Float targets are
// soft labels: probabilities of the classes, in the shape of logits.
func CrossEntropy(logits, targets *tensor.Tensor) *tensor.Tensor {
	return CrossEntropyConfig{}.Loss(logits, targets)
}

// NLL is the negative log likelihood: [CrossEntropy] after its log softmax, for integer targets.
func NLL(logProbs, targets *tensor.Tensor) *tensor.Tensor {
	return CrossEntropyConfig{}.NLL(logProbs, targets)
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

func (c CrossEntropyConfig) ignored() int { return *cmp.Or(c.Ignored, new(Ignore)) }

// Loss is [CrossEntropy] with the options.
func (c CrossEntropyConfig) Loss(logits, targets *tensor.Tensor) *tensor.Tensor {
	logits = logits.FullPrecision()
	if !targets.DType().IsFloat() {
		return c.mean(logits.CrossEntropy(targets, c.ignored()), targets, func() *tensor.Tensor { return logits.LogSoftmax(-1) })
	}
	if !slices.Equal(logits.Shape(), targets.Shape()) {
		misuse("cross-entropy", "float targets are probabilities, in the shape of the logits; cast class indices to Int64", logits, targets)
	}
	if c.Smoothing != 0 {
		targets = targets.FullPrecision().Mul(1 - c.Smoothing).Add(c.Smoothing / float64(logits.Dim(-1)))
	}
	return c.weigh(logits.LogSoftmax(-1)).Mul(targets).Sum(-1).Mean().Neg()
}

// NLL is [NLL] with the options.
func (c CrossEntropyConfig) NLL(logProbs, targets *tensor.Tensor) *tensor.Tensor {
	if logProbs.Rank() == 0 || !slices.Equal(logProbs.Shape()[:logProbs.Rank()-1], targets.Shape()) {
		misuse("nll", "needs log probabilities of shape [..., classes] and targets of shape [...]", logProbs, targets)
	}
	logProbs = logProbs.FullPrecision()
	scored := targets.NotEqual(c.ignored())
	picked := logProbs.Gather(-1, tensor.Where(scored, targets, 0).Unsqueeze(-1)).Squeeze(-1)
	return c.mean(tensor.Where(scored, picked.Neg(), 0), targets, func() *tensor.Tensor { return logProbs })
}

// weigh multiplies a value for each class by the weights, if there are any.
func (c CrossEntropyConfig) weigh(x *tensor.Tensor) *tensor.Tensor {
	if c.Weights == nil {
		return x
	}
	return x.Mul(c.Weights)
}

// mean weighs and smooths the losses of integer targets. Only smoothing needs the log probabilities.
func (c CrossEntropyConfig) mean(losses, targets *tensor.Tensor, logProbs func() *tensor.Tensor) *tensor.Tensor {
	scored := targets.NotEqual(c.ignored())
	counted := scored
	if c.Weights != nil {
		counted = c.Weights.IndexSelect(0, tensor.Where(scored, targets, 0)).Mul(scored)
		losses = losses.Mul(counted)
	}
	if c.Smoothing != 0 {
		losses = losses.Mul(1 - c.Smoothing).Add(tensor.Where(scored, c.weigh(logProbs().Neg()).Mean(-1), 0).Mul(c.Smoothing))
	}
	return losses.Sum().Div(counted.Sum())
}

// KLDiv returns the mean over all elements of targets·(log targets - logProbs), as PyTorch does by default.
func KLDiv(logProbs, targets *tensor.Tensor) *tensor.Tensor {
	return KLDivConfig{}.Loss(logProbs, targets)
}

// KLDivConfig holds the options of the Kullback-Leibler divergence, which are PyTorch's.
type KLDivConfig struct {
	// BatchMean divides the sum by the size of the first axis, which gives the mean divergence of the examples.
	BatchMean bool
	// LogTarget says that the targets are log probabilities too.
	LogTarget bool
}

// Loss is [KLDiv] with the options.
func (c KLDivConfig) Loss(logProbs, targets *tensor.Tensor) *tensor.Tensor {
	logProbs, targets = sameShape("kl-div", logProbs, targets), targets.FullPrecision()
	probs, logTargets := targets, tensor.Where(targets.Equal(0), 1, targets).Log()
	if c.LogTarget {
		probs, logTargets = targets.Exp(), targets
	}
	terms := probs.Mul(logTargets.Sub(logProbs))
	if c.BatchMean {
		return terms.Sum().Div(terms.Dim(0))
	}
	return terms.Mean()
}

// sameShape refuses to broadcast, which in a loss is nearly always a mistake.
func sameShape(op string, x, targets *tensor.Tensor) *tensor.Tensor {
	if !slices.Equal(x.Shape(), targets.Shape()) {
		misuse(op, "the targets must have the shape of the predictions", x, targets)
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
	return x.Softplus().Sub(x.Mul(targets)).Mean()
}
