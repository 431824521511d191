package classify

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

func (t *task) scoreValues(batch []example) train.Score {
	values := make([]float32, len(batch))
	for i, e := range batch {
		values[i] = float32(e.Target)
	}
	return train.Score{Loss: nn.MSE(t.Forward(supervised.Inputs(batch)), tensor.FromSlice(values, len(batch), 1)), Count: len(batch)}
}

// judgeValues leaves out the correlation if either side is constant.
func judgeValues(examples []example, outputs [][]float32) (train.Report, error) {
	n := len(examples)
	actual, guessed := make([]float64, n), make([]float64, n)
	for i, e := range examples {
		actual[i], guessed[i] = e.Target, float64(outputs[i][0])
	}
	distance := floats.Distance(actual, guessed, 2)
	r := train.Report{Loss: distance * distance / float64(n), Count: n, Metrics: map[string]float64{"mae": floats.Distance(actual, guessed, 1) / float64(n)}}
	if correlation := stat.Correlation(actual, guessed, nil); !math.IsNaN(correlation) {
		r.Metrics["pearson"] = correlation
	}
	return r, nil
}
