package train

import (
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// NextTokenLoss returns the loss that language models train on: the mean
// cross-entropy of the targets that are not [nn.Ignore].
func NextTokenLoss(model models.Model) LossFunc[[]data.Sequence] {
	return func(batch []data.Sequence) (*tensor.Tensor, int) {
		scored := 0
		for _, s := range batch {
			for _, target := range s.Targets {
				if target != nn.Ignore {
					scored++
				}
			}
		}
		inputs, targets := data.StackSequences(batch)
		return nn.CrossEntropy(model.Logits(model.Hidden(inputs, nil)), targets), scored
	}
}
