package embed

import (
	"fmt"
	"math"
	"slices"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks"
)

// Summarize returns each example's vectors, end to end.
func (t *task) Summarize(batch []examples.Example) ([][]float32, error) {
	return tasks.EachOutput(t.Base, batch, func(_ examples.Example, vectors [][]float32) []float32 { return slices.Concat(vectors...) })
}

// Judge takes the loss over as many rows at a time as an update has, and the recall over all of them.
func (t *task) Judge(set *examples.Set, vectors [][]float32) (train.Report, error) {
	r := train.Report{Count: set.Len(), Metrics: make(map[string]float64)}
	var rows [][]text
	if err := set.Each(func(_ int, e examples.Example) { rows = append(rows, textsOf([]examples.Example{e})...) }); err != nil {
		return r, err
	}
	for first := 0; first < len(rows); first += t.Setup.StepExamples {
		end := min(first+t.Setup.StepExamples, len(rows))
		err := t.compare(rows[first:end], vectors[first:end], func(c *contrast, anchors, candidates *tensor.Tensor, first int) error {
			loss, err := tensor.Item[float64](c.loss(anchors, candidates, first, t.scale))
			r.Loss += loss * float64(anchors.Dim(0)) / float64(r.Count)
			return err
		})
		if err != nil {
			return r, err
		}
	}
	ranks, err := t.ranks(rows, vectors)
	slices.Sort(ranks)
	for _, k := range []int{1, 5, 10} {
		within, _ := slices.BinarySearch(ranks, k+1)
		r.Metrics[fmt.Sprint("recall_at_", k)] = float64(within) / float64(r.Count)
	}
	r.Metrics["accuracy"] = r.Metrics["recall_at_1"]
	return r, err
}

// compare calls use on each chunk of the anchors, with all the candidates.
func (t *task) compare(rows [][]text, vectors [][]float32, use func(c *contrast, anchors, candidates *tensor.Tensor, first int) error) error {
	c := newContrast(rows)
	anchors, candidates := c.sides(t.matrix(slices.Concat(vectors...)))
	if err := tensor.Eval(anchors, candidates); err != nil {
		return err
	}
	return c.inChunks(func(first, count int) error {
		return use(c, anchors.IndexSelect(0, tensor.FromSlice(countFrom(first, count))), candidates, first)
	})
}

// ranks returns the place of each anchor's nearest right answer, from 1, among the distinct candidates. It loses every tie.
func (t *task) ranks(rows [][]text, vectors [][]float32) (ranks []int, err error) {
	var isFirstCopy *tensor.Tensor
	err = t.compare(rows, vectors, func(c *contrast, anchors, candidates *tensor.Tensor, first int) error {
		if isFirstCopy == nil {
			marks := make([]bool, len(c.candidates))
			for _, places := range c.copies {
				marks[places[0]] = true
			}
			isFirstCopy = tensor.FromSlice(marks)
		}
		cosines := anchors.MatMul(candidates.T())
		right := tensor.FromSlice(c.isRight(first, anchors.Dim(0)), cosines.Shape()...)
		nearest := tensor.Where(right, cosines, math.Inf(-1)).Max(1).Unsqueeze(1)
		more, err := tensor.ToSlice[int](cosines.GreaterEqual(nearest).And(right.Not()).And(isFirstCopy).Sum(1).Add(1))
		ranks = append(ranks, more...)
		return err
	})
	return ranks, err
}
