package tasks

import (
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

// LogProbabilities collates a batch whose examples have equally many parts. The pass gives the log-probability of each
// part's scored tokens, [examples, parts]. It makes logits only for scored tokens.
func LogProbabilities(model *pretrained.Model, batch []examples.Example) pretrained.Pass {
	parts := examples.PartsOf(batch)
	packed := model.Pack(parts)
	in, places, targets, owners := pretrained.InputsOf(packed), packed.Places, packed.Values, packed.Owners
	const unit = 32 // which keeps the plans few
	for len(places)%unit != 0 {
		places, targets, owners = append(places, 0), append(targets, nn.Ignore), append(owners, 0)
	}
	return func() *tensor.Tensor {
		logits := model.Head().Forward(model.Forward(in).Hidden.Flatten(0, 1).IndexSelect(0, tensor.FromSlice(places)))
		losses := logits.CrossEntropy(tensor.FromSlice(targets), nn.Ignore)
		return tensor.Zeros(len(parts)).IndexAdd(0, tensor.FromSlice(owners), losses).Neg().Reshape(len(batch), -1)
	}
}
