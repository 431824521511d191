package embed

import (
	"slices"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/internal/supervised"
)

// A share is a row's part in the loss of an update that has several batches.
type share struct {
	loss     float32   // of the whole update
	gradient []float32 // of the sum of all the rows' losses, with respect to this row's vectors
}

// join keeps all the update's negatives, in the memory of one batch, as GradCache does (Gao et al., 2021). It embeds
// every batch once without a backward pass, and finds the gradient of the whole loss with respect to each vector.
func (t *task) join(batches [][]example) ([][]example, error) {
	group := t.Setup.Processes
	if len(batches) == 1 && group.Size() == 1 {
		return batches, nil
	}
	defer tensor.SharedRNG().SetState(tensor.SharedRNG().State()) // so that the second pass has the same dropout
	var own [][]float32
	for _, batch := range batches {
		if len(batch) == 0 {
			continue
		}
		outputs, err := t.Outputs(supervised.Inputs(batch))
		if err != nil {
			return nil, err
		}
		own = append(own, outputs...)
	}
	byRank, err := peers.GatherValues((*peers.Group)(group), own)
	if err != nil {
		return nil, err
	}
	vectors, counts := t.stack(slices.Concat(byRank...))
	vectors = vectors.RequireGrad()
	whole := t.loss(vectors, counts)
	gradient, err := tensor.ToSlice[float32](autograd.Grad(whole.Mul(len(counts)), vectors)[0])
	if err != nil {
		return nil, err
	}
	loss, err := tensor.Item[float32](whole)
	for _, output := range slices.Concat(byRank[:group.Rank()]...) {
		gradient = gradient[len(output):]
	}
	for _, batch := range batches {
		for i := range batch {
			size := len(batch[i].Texts) * t.width
			batch[i].Target, gradient = &share{loss, gradient[:size]}, gradient[size:]
		}
	}
	return batches, err
}

// sharedLoss has the value of the whole update's loss. Its gradient is the mean of this batch's shares.
func sharedLoss(vectors *tensor.Tensor, batch []example) *tensor.Tensor {
	var gradient []float32
	for _, e := range batch {
		gradient = append(gradient, e.Target.gradient...)
	}
	along := vectors.Mul(tensor.FromSlice(gradient, vectors.Shape()...)).Sum().Div(len(batch))
	return along.Sub(along.Detach()).Add(batch[0].Target.loss)
}
