package nn

import (
	"slices"

	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/tensor"
)

// Stepper returns a function that feeds the cache one token for each row: it commits and returns forward of
// them, as [rows, 1]. It builds that graph only now and then, and otherwise runs its plan again, which for a
// small model is much faster. So forward must depend on nothing that changes but its argument and the cache.
func (c *Cache) Stepper(forward func(ids *tensor.Tensor) *tensor.Tensor) func(tokens []int32) (*tensor.Tensor, error) {
	var replay *eval.Replay
	var rows, room int // that it is for
	return func(tokens []int32) (*tensor.Tensor, error) {
		ids, start := tensor.FromSlice(tokens, len(tokens), 1), tensor.FromSlice([]int{c.length}).Reshape()
		inputs := graph.Recast[graph.Node]([]*tensor.Tensor{ids, start})
		if replay != nil && len(tokens) == rows && c.length < room {
			output, err := replay.Run(inputs)
			if err == nil {
				c.length++
			}
			return (*tensor.Tensor)(output), err
		}
		c.start, c.expected = start, 0
		output := forward(ids)
		replayable := c.start != nil
		rows, room = len(tokens), c.room()
		return output, c.commitBy(func(pending []eval.Assignment) (err error) {
			if replay, err = eval.Record(inputs, pending, (*graph.Node)(output)); !replayable {
				replay = nil
			}
			return err
		})
	}
}

// room returns the length that the cache can reach before a layer must move what it holds.
func (c *Cache) room() int {
	ends := []int{c.capacity}
	for _, layer := range c.layers {
		ends = append(ends, layer.first+layer.size())
	}
	return slices.Min(ends)
}
