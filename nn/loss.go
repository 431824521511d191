package nn

import "github.com/scree-ml/scree/tensor"

// Ignore is the target that [CrossEntropy] does not score, as in PyTorch.
const Ignore = -100

// CrossEntropy returns the mean of -log softmax(logits)[target] over the targets
// that are not [Ignore]. The classes are the last axis of logits.
func CrossEntropy(logits, targets *tensor.Tensor) *tensor.Tensor {
	total := logits.FullPrecision().CrossEntropy(targets, Ignore).Sum()
	return total.Div(targets.NotEqual(Ignore).Sum())
}
