package supervised

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

// Classes are the labels of a head, and their weights in its loss.
type Classes struct {
	*Labels
	weights []float32 // nil if all are 1
}

// NewClasses takes the value of a key class_weights: nil, "balanced", or a mapping of labels to numbers.
func NewClasses(names []string, census Census, key string, weights any) (*Classes, error) {
	c := &Classes{Labels: NewLabels(names)}
	if weights == nil {
		return c, nil
	}
	c.weights = slices.Repeat([]float32{1}, len(names))
	if text, _ := weights.(string); strings.EqualFold(text, "balanced") {
		c.balance(census[0])
		return c, nil
	}
	var byLabel map[string]float32
	if encoded, err := yaml.Marshal(weights); err != nil || yaml.Unmarshal(encoded, &byLabel) != nil {
		return nil, &train.KeyError{Key: key, Err: errors.New("it is balanced, or a mapping of labels to numbers")}
	}
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		id, err := c.ID(label)
		if weight := byLabel[label]; err == nil && !(weight > 0 && weight <= math.MaxFloat32) {
			err = fmt.Errorf("the weight of %s is not a positive number", label)
		}
		if err != nil {
			return nil, &train.KeyError{Key: key, Err: err}
		}
		c.weights[id] = byLabel[label]
	}
	return c, nil
}

// balance gives each class the same total weight, as scikit-learn does.
func (c *Classes) balance(counts map[string]int) {
	byID, total := make(map[int]int), 0
	for label, count := range counts {
		id, _ := c.ID(label) // the head was chosen to have them all
		byID[id], total = byID[id]+count, total+count
	}
	for id, count := range byID {
		c.weights[id] = float32(float64(total) / float64(len(byID)*count))
	}
}

// Weights describes them, for a run's identity.
func (c *Classes) Weights() string { return fmt.Sprint(c.weights) }

// Score is the cross-entropy of each row whose target is not [nn.Ignore].
func (c *Classes) Score(logits *tensor.Tensor, targets []int) (s train.Score) {
	var config nn.CrossEntropyConfig
	if c.weights != nil {
		config.Weights = tensor.FromSlice(c.weights)
	}
	for _, target := range targets {
		if target != nn.Ignore {
			s.Count++
		}
		if target != nn.Ignore && c.weights != nil {
			s.Weight += float64(c.weights[target])
		}
	}
	s.Loss = config.Loss(logits, tensor.FromSlice(targets))
	return s
}

// Judge returns the loss, the accuracy, the macro F1 and the confusion of rows of logits, end to end.
func (c *Classes) Judge(logits []float32, targets []int) (r train.Report, err error) {
	width := len(c.names)
	s := c.Score(tensor.FromSlice(logits, len(targets), width), targets)
	if s.Count == 0 {
		return r, errors.New("there is nothing to score")
	}
	r = train.Report{Count: s.Count, Confusion: new(train.Confusion)}
	counts, isUsed := make(map[[2]int]int), make(map[int]bool)
	for i, target := range targets {
		if target != nn.Ignore {
			guess := pretrained.Best(logits[i*width:][:width])
			counts[[2]int{target, guess}]++
			isUsed[target], isUsed[guess] = true, true
		}
	}
	used, right, f1 := slices.Sorted(maps.Keys(isUsed)), 0, 0.0
	for _, label := range used {
		row, actual, guessed := make([]int, len(used)), 0, 0
		for j, other := range used {
			row[j] = counts[[2]int{label, other}]
			actual, guessed = actual+row[j], guessed+counts[[2]int{other, label}]
		}
		hits := counts[[2]int{label, label}]
		right, f1 = right+hits, f1+F1(hits, actual, guessed)
		r.Confusion.Labels, r.Confusion.Counts = append(r.Confusion.Labels, c.names[label]), append(r.Confusion.Counts, row)
	}
	r.Metrics = map[string]float64{"accuracy": float64(right) / float64(s.Count), "f1": f1 / float64(len(used))}
	r.Loss, err = tensor.Item[float64](s.Loss)
	return r, err
}

// F1 is the harmonic mean of recall, hits/actual, and precision, hits/guessed.
func F1(hits, actual, guessed int) float64 {
	return 2 * float64(hits) / float64(max(actual+guessed, 1))
}
