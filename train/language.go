package train

import (
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// NextTokenLoss returns the loss that language models train on: the mean
// cross-entropy of the targets that are not [nn.Ignore]. Sequences may differ in
// length. For a model that has [models.Parts] they are packed, and otherwise padded.
func NextTokenLoss(model models.Model) LossFunc[[]data.Sequence] {
	return func(sequences []data.Sequence) (*tensor.Tensor, int) {
		if parts, ok := models.PartsOf(model); ok {
			b := data.Pack(sequences)
			return parts.Head.CrossEntropy(parts.Body(models.Inputs{IDs: b.IDs, Positions: b.Positions, Segments: b.Segments}), b.Targets), b.Scored
		}
		b := data.Pad(sequences, model.Info().Positions)
		return nn.CrossEntropy(model.Logits(model.Hidden(b.IDs, nil)), b.Targets), b.Scored
	}
}
