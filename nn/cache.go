package nn

import (
	"fmt"

	"github.com/scree-ml/scree/tensor"
)

// A Cache keeps the keys and values that a causal model has seen, so that a
// sequence can be fed in chunks: call the model, then Commit, and repeat.
//
// Its memory has a fixed capacity and is written in place, so a plan depends on
// the length of a chunk and not on how much came before. A nil *Cache keeps
// nothing. A Cache serves one goroutine.
type Cache struct {
	capacity, length int
	layers           map[layerUse][2]*tensor.Variable

	pending []tensor.Assignment
	chunk   int
	uses    map[Module]int // in this chunk
}

// A layerUse tells apart the places at which a model uses one layer.
type layerUse struct {
	layer  Module
	number int
}

// NewCache returns an empty cache with room for that many positions.
func NewCache(capacity int) *Cache {
	return &Cache{capacity: capacity, layers: make(map[layerUse][2]*tensor.Variable), uses: make(map[Module]int)}
}

// Len returns how many positions have been committed.
func (c *Cache) Len() int {
	if c == nil {
		return 0
	}
	return c.length
}

// Positions returns the positions of the next n elements of the sequence.
func (c *Cache) Positions(n int) *tensor.Tensor { return tensor.Arange(n).Add(c.Len()) }

// Attend is causal [tensor.Attention] over what the cache holds for layer, then
// k and v. A mask in config covers the whole capacity. It panics if there is no room.
func (c *Cache) Attend(layer Module, q, k, v *tensor.Tensor, config tensor.AttentionConfig) *tensor.Tensor {
	config.Causal, config.Offset = true, c.Len()
	if c == nil {
		return tensor.Attention(q, k, v, config)
	}
	c.chunk = k.Dim(-2)
	if c.length+c.chunk > c.capacity {
		reason := fmt.Sprintf("%d positions are cached and there is room for %d", c.length, c.capacity)
		panic(&tensor.Error{Op: "cache", Shapes: [][]int{k.Shape()}, Reason: reason})
	}
	use := layerUse{layer, c.uses[layer]}
	stored, both := c.layers[use], [2]*tensor.Tensor{k, v}
	if use.number > 0 && c.length > 0 && stored[0] == nil {
		panic(&tensor.Error{Op: "cache", Shapes: [][]int{k.Shape()}, Reason: "a layer is used more often than for the first chunk; Commit after each"})
	}
	c.uses[layer]++
	for i, fresh := range both {
		if stored[i] == nil {
			shape := fresh.Shape()
			shape[len(shape)-2] = c.capacity
			stored[i] = tensor.NewState(tensor.Full(fresh.DType(), 0, shape...).To(fresh.Device()))
		}
		both[i] = stored[i].Value().IndexAdd(-2, c.Positions(c.chunk), fresh) // onto zeros
		c.pending = append(c.pending, stored[i].Assign(both[i]))
	}
	c.layers[use] = stored
	return tensor.Attention(q, both[0], both[1], config)
}

// Commit evaluates outputs, and in the same plan stores the chunk that they were
// computed from. What is not among them can no longer be evaluated.
func (c *Cache) Commit(outputs ...*tensor.Tensor) error {
	if c == nil {
		return tensor.Eval(outputs...)
	}
	pending, chunk := c.pending, c.chunk
	c.pending, c.chunk = nil, 0
	clear(c.uses)
	if err := tensor.Commit(pending, outputs...); err != nil {
		return err
	}
	c.length += chunk
	return nil
}
