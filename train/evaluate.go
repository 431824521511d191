package train

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Evaluate puts the model in evaluation mode, and returns the mean loss over all
// the batches and the count that it is the mean of. If processes is not nil, each
// of them scores its own batches, and all get the result of the whole.
func Evaluate[B any](ctx context.Context, model nn.Module, loss LossFunc[B], batches iter.Seq2[B, error], processes *dist.Group) (mean float64, count int, err error) {
	nn.SetTraining(model, false)
	var total weightedMean
	for batch, err := range batches {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if err := total.add(loss(batch)); err != nil {
			return 0, 0, err
		}
	}
	return total.over(processes)
}

// Validate returns the mean loss of Validation, and leaves the model in evaluation mode.
func (l *Loop[B]) Validate(ctx context.Context) (float64, error) {
	if l.Loss == nil || l.Optimizer == nil || l.Validation == nil {
		return 0, errors.New("validating needs a Loss, an Optimizer and Validation")
	}
	if err := l.copyFirst(func(v nn.NamedVariable) bool { return v.Buffer }); err != nil { // running statistics drift apart
		return 0, err
	}
	loss, _, err := Evaluate(ctx, l.Model, l.Loss, l.Validation, l.Optimizer.Processes)
	return loss, err
}

type weightedMean struct{ sum, count float64 }

func (m *weightedMean) add(loss *tensor.Tensor, count int) error {
	if count <= 0 {
		return nil
	}
	value, err := tensor.Item[float64](loss)
	m.sum, m.count = m.sum+value*float64(count), m.count+float64(count)
	return err
}

// over returns the mean and the count of all the processes.
func (m *weightedMean) over(processes *dist.Group) (float64, int, error) {
	totals := []float64{m.sum, m.count}
	if err := (*peers.Group)(processes).Sum(totals); err != nil {
		return 0, 0, err
	}
	if totals[1] == 0 {
		return 0, 0, errors.New("there is nothing to score")
	}
	mean := totals[0] / totals[1]
	return mean, int(totals[1]), checkFinite("loss", mean)
}

func checkFinite(what string, x float64) error {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Errorf("the %s is %v; if training diverged, lower the learning rate", what, x)
	}
	return nil
}
