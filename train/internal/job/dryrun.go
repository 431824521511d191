package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Preview returns the first examples as the model will see them, and the size of the run.
func (j *Job) Preview() (string, error) {
	const shown, measured = 3, 100_000
	type sized struct {
		example any
		length  int
	}
	var report strings.Builder
	var all []sized
	total := 0
	for i := range min(j.Training.Len(), measured) {
		example, err := j.Training.At(i)
		if err != nil {
			return "", err
		}
		text, length := fmt.Sprintf("%.1000v", example), 0
		if j.task.Show != nil {
			text, length = j.task.Show(example)
		}
		if all, total = append(all, sized{example, length}), total+length; i < shown {
			fmt.Fprintf(&report, "--- example %d\n%s\n", i+1, text)
		}
	}
	slices.SortStableFunc(all, func(a, b sized) int { return b.length - a.length })
	fmt.Fprintf(&report, "---\nexamples: %d to train on", j.Training.Len())
	if j.Validation != nil {
		fmt.Fprintf(&report, ", %d to validate on", j.Validation.Len())
	}
	if total > 0 {
		fmt.Fprintf(&report, "\nlengths: %d to %d tokens, with a median of %d and a mean of %.1f",
			all[len(all)-1].length, all[0].length, all[len(all)/2].length, float64(total)/float64(len(all)))
	}
	longest := make([]any, j.Train.BatchSize)
	for i := range longest {
		longest[i] = all[i%len(all)].example
	}
	bytes, err := j.memoryOf(longest)
	fmt.Fprintf(&report, "\nsteps: %d, of %d examples each\nmemory: about %s for a step of the longest examples\n", j.Steps(), j.examplesPerStep(), humanize.IBytes(bytes))
	return report.String(), err
}

// statesPerWeight is how many numbers an optimizer keeps for each weight, at most.
var statesPerWeight = map[string]uint64{"adamw": 2, "adam": 2, "rmsprop": 2, "muon": 2, "sgd": 1, "lion": 1}

// memoryOf plans a batch's backward pass, without running it.
func (j *Job) memoryOf(batch []any) (bytes uint64, err error) {
	nn.SetTraining(j.task.Model, true)
	params := slices.DeleteFunc(nn.Params(j.task.Model), func(p *tensor.Variable) bool { return !p.Trainable() })
	grads, err := autograd.ParamGrads(j.task.Score(batch).Loss, params)
	if err != nil {
		return 0, err
	}
	for _, p := range params {
		bytes += 4 * uint64(p.Value().Size()) * (statesPerWeight[j.Optimizer.Name] + uint64(min(j.Train.GradAccum-1, 1)))
	}
	grads = slices.DeleteFunc(grads, func(grad *tensor.Tensor) bool { return grad == nil })
	return bytes + eval.Footprint(nil, graph.Recast[graph.Node](grads)), nil
}
