package embed

import (
	"fmt"
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

// judge takes the loss over as many rows at a time as an update has, and the recall over all of them.
func (t *task) judge(examples []example, outputs [][]float32) (train.Report, error) {
	r := train.Report{Count: len(examples), Metrics: make(map[string]float64)}
	for some := range slices.Chunk(outputs, t.Setup.StepExamples) {
		loss, err := tensor.Item[float64](t.loss(t.stack(some)))
		if err != nil {
			return r, err
		}
		r.Loss += loss * float64(len(some)) / float64(r.Count)
	}
	ranks, err := t.ranks(examples, outputs)
	slices.Sort(ranks)
	for _, k := range []int{1, 5, 10} {
		within, _ := slices.BinarySearch(ranks, k+1)
		r.Metrics[fmt.Sprint("recall_at_", k)] = float64(within) / float64(r.Count)
	}
	r.Metrics["accuracy"] = r.Metrics["recall_at_1"]
	return r, err
}

// ranks returns the place of each anchor's positive, from 1, among all the distinct positives and negatives. It loses every tie.
func (t *task) ranks(examples []example, outputs [][]float32) (ranks []int, err error) {
	var anchors, candidates [][]float32
	var positives []int
	places := make(map[string]int)
	for i, e := range examples {
		anchors = append(anchors, outputs[i][:t.width])
		for j, text := range e.Texts[1:] {
			key := string(dtype.Bytes(text.IDs))
			if _, seen := places[key]; !seen {
				places[key], candidates = len(candidates), append(candidates, outputs[i][(j+1)*t.width:][:t.width])
			}
			if j == 0 {
				positives = append(positives, places[key])
			}
		}
	}
	all, _ := t.stack(candidates)
	all = all.Normalize(1)
	err = tensor.Eval(all)
	const height = 256
	for first := 0; first < len(anchors) && err == nil; first += height {
		end := min(first+height, len(anchors))
		some, _ := t.stack(anchors[first:end])
		scores := some.MatMul(all.T())
		var more []int
		more, err = tensor.ToSlice[int](scores.GreaterEqual(scores.Gather(1, tensor.FromSlice(positives[first:end], end-first, 1))).Sum(1))
		ranks = append(ranks, more...)
	}
	return ranks, err
}
