package tasks

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

// Classes are the labels of a head, and their weights in its loss.
type Classes struct {
	*Labels
	// Weights is nil if all are 1.
	Weights []float32
}

// NewClasses takes the value of a key class_weights: nil, "balanced" by the counts, or a mapping of labels to numbers.
func NewClasses(names []string, counts map[string]int, key string, weights any) (*Classes, error) {
	c := &Classes{Labels: NewLabels(names)}
	if weights == nil {
		return c, nil
	}
	c.Weights = slices.Repeat([]float32{1}, len(names))
	if text, _ := weights.(string); strings.EqualFold(text, "balanced") {
		c.balance(counts)
		return c, nil
	}
	var byLabel map[string]float32
	if encoded, err := yaml.Marshal(weights); err != nil || yaml.Unmarshal(encoded, &byLabel) != nil {
		return nil, train.KeyErrorf(key, "it is balanced, or a mapping of labels to numbers")
	}
	for _, label := range slices.Sorted(maps.Keys(byLabel)) {
		id, err := c.ID(CleanLabel(label))
		if weight := byLabel[label]; err == nil && !(weight > 0 && weight <= math.MaxFloat32) {
			err = fmt.Errorf("the weight of %s is not a positive number", label)
		}
		if err != nil {
			return nil, &train.KeyError{Key: key, Err: err}
		}
		c.Weights[id] = byLabel[label]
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
		c.Weights[id] = float32(float64(total) / float64(len(byID)*count))
	}
}

func (c *Classes) weight(class int) float64 {
	if c.Weights == nil {
		return 1
	}
	return float64(c.Weights[class])
}

// Score is the cross-entropy of each row whose target is not [nn.Ignore].
func (c *Classes) Score(logits *tensor.Tensor, targets []int) (s train.Score) {
	var config nn.CrossEntropyConfig
	if c.Weights != nil {
		config.Weights = tensor.FromSlice(c.Weights)
	}
	for _, target := range targets {
		if target != nn.Ignore {
			s.Count, s.Weight = s.Count+1, s.Weight+c.weight(target)
		}
	}
	s.Loss = config.Loss(logits, tensor.FromSlice(targets))
	return s
}

// SummarySize is the length of a result of [Summarize].
const SummarySize = 3

// Summarize returns all that judging needs of a row of logits: the true class, the predicted one, and the loss.
func Summarize(logits []float32, target int) []float32 {
	guess, total := pretrained.Best(logits), 0.0
	for _, logit := range logits {
		total += math.Exp(float64(logit - logits[guess]))
	}
	return []float32{float32(target), float32(guess), float32(math.Log(total) + float64(logits[guess]-logits[target]))}
}

// Judge returns the loss, the accuracy, the macro F1 and the confusion of any number of summaries for each example.
func (c *Classes) Judge(summaries [][]float32) (r train.Report, err error) {
	r.Confusion = &train.Confusion{Labels: c.names, Counts: make(map[[2]int]int)}
	actual, guessed, weight := make([]int, len(c.names)), make([]int, len(c.names)), 0.0
	for _, example := range summaries {
		for s := range slices.Chunk(example, SummarySize) {
			target, guess := int(s[0]), int(s[1])
			r.Confusion.Counts[[2]int{target, guess}]++
			actual[target]++
			guessed[guess]++
			r.Count, r.Loss, weight = r.Count+1, r.Loss+c.weight(target)*float64(s[2]), weight+c.weight(target)
		}
	}
	if r.Count == 0 {
		return r, errors.New("there is nothing to score")
	}
	used, right, f1 := 0, 0, 0.0
	for label := range c.names {
		hits := r.Confusion.Counts[[2]int{label, label}]
		used, right, f1 = used+min(actual[label]+guessed[label], 1), right+hits, f1+F1(hits, actual[label], guessed[label])
	}
	r.Loss /= weight
	r.Metrics = map[string]float64{"accuracy": float64(right) / float64(r.Count), "f1": f1 / float64(used)}
	return r, nil
}

// F1 is the harmonic mean of recall, hits/actual, and precision, hits/guessed.
func F1(hits, actual, guessed int) float64 {
	return 2 * float64(hits) / float64(max(actual+guessed, 1))
}
