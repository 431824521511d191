package preference

import (
	"context"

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
