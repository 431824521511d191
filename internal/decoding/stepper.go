package decoding

import (
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/tensor"
)

// Stepper returns a function that feeds the cache one token for each row: it commits and returns
// forward of them, as [rows, 1]. It builds that graph only now and then, and otherwise runs its
// plan again, which for a small model is much faster. So forward must depend only on its
// argument, the cache and weights that do not change.
func (c *Cache) Stepper(forward func(ids *tensor.Tensor) *tensor.Tensor) func(tokens []int32) (*tensor.Tensor, error) {
	var replay *eval.Replay
	var room int
	return func(tokens []int32) (*tensor.Tensor, error) {
		ids, start := tensor.FromSlice(tokens, len(tokens), 1), tensor.FromSlice([]int{c.columns}).Reshape()
		inputs := graph.Recast[graph.Node]([]*tensor.Tensor{ids, start})
		if replay != nil && c.columns < room {
			output, err := replay.Run(inputs)
			if err == nil {
				c.columns++
			}
			return (*tensor.Tensor)(output), err
		}
		c.start, c.expected = start, 0
		output := forward(ids)
		replayable := c.start != nil
		room = c.room()
		return output, c.commitBy(func(pending []eval.Assignment) (err error) {
			replay, err = eval.Record(inputs, pending, (*graph.Node)(output))
			if !replayable {
				replay = nil
			}
			return err
		})
	}
}

// room returns the length that the cache can reach before a layer must move what it holds.
func (c *Cache) room() int {
	end := c.capacity
	for _, layer := range c.layers {
		if !layer.isState {
			end = min(end, layer.first+layer.size())
		}
	}
	return end
}
