package preference

import (
	"context"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// reference holds what the starting model makes of every example, so that no second model is needed.
type reference struct {
	Scores   *tensor.Variable // [examples, 2]: the log-probabilities of the chosen and rejected answers
	examples []example
}

// compute shares the examples among the processes.
func (r *reference) compute(ctx context.Context, model models.Model, processes *dist.Group) error {
	const passTokens = 1024
	defer nn.Inference(model)()
	progress.Notef(ctx, "scoring %d examples with the starting model", len(r.examples))
	all := make([]float64, 2*len(r.examples))
	for pass, first := 0, 0; first < len(r.examples); pass++ {
		end := first
		for tokens := 0; end < len(r.examples) && tokens < passTokens; end++ {
			tokens += len(r.examples[end].chosen) + len(r.examples[end].rejected)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if pass%processes.Size() == processes.Rank() {
			scores, err := tensor.ToSlice[float64](logProbabilities(model, r.examples[first:end]))
			if err != nil {
				return err
			}
			copy(all[2*first:], scores)
		}
		first = end
	}
	if err := (*peers.Group)(processes).Sum(all); err != nil {
		return err
	}
	return r.Scores.Set(tensor.FromSlice(all, len(r.examples), 2))
}

// logProbabilities returns those of each example's two answers, [examples, 2]. It makes logits only for the tokens that are scored.
func logProbabilities(model models.Model, batch []example) *tensor.Tensor {
	var sequences []data.Sequence
	for _, e := range batch {
		sequences = append(sequences, e.chosen.Sequence(), e.rejected.Sequence())
	}
	var hidden *tensor.Tensor
	if parts, ok := models.PartsOf(model); ok {
		b := data.Pack(sequences)
		hidden = parts.Body(models.Inputs{IDs: b.IDs, Positions: b.Positions, Segments: b.Segments})
	} else {
		hidden = model.Hidden(data.Pad(sequences, model.Info().Positions).IDs, nil)
	}

	var places, targets, owners []int32
	start := 0
	for i, s := range sequences {
		for at, target := range s.Targets {
			if target != nn.Ignore {
				places, targets, owners = append(places, int32(start+at)), append(targets, target), append(owners, int32(i))
			}
		}
		if start += len(s.Targets); hidden.Dim(0) > 1 { // each has a row
			start = (i + 1) * hidden.Dim(1)
		}
	}
	const unit = 32 // which keeps the plans few
	for len(places)%unit != 0 {
		places, targets, owners = append(places, 0), append(targets, nn.Ignore), append(owners, 0)
	}
	logits := model.Logits(hidden.Flatten(0, 1).IndexSelect(0, tensor.FromSlice(places)))
	losses := logits.CrossEntropy(tensor.FromSlice(targets), nn.Ignore)
	return tensor.Zeros(len(sequences)).IndexAdd(0, tensor.FromSlice(owners), losses).Neg().Reshape(len(batch), 2)
}
