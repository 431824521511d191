package nn

import (
	"fmt"
	"slices"

	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/tensor"
)

// A Cache keeps the keys and values that a causal model has seen, so that a
// sequence can be fed in chunks: call the model, then Commit, and repeat.
//
// Its memory has a fixed capacity and is written in place, so a plan depends on
// the length of a chunk and not on how much came before. A layer with a sliding
// window keeps only about one and a half windows. A nil *Cache keeps
// nothing. A Cache serves one goroutine.
type Cache struct {
	capacity, length int
	expected         int // the length that the chunks in hand will bring it to
	layers           map[layerUse]*cached

	pending []eval.Assignment
	chunk   int
	uses    map[Module]int // in this chunk

	start *tensor.Tensor // if not nil, the length as data, for a step that will be replayed
}

// A layerUse tells apart the places at which a model uses one layer.
type layerUse struct {
	layer  Module
	number int
}

// cached is a layer's keys and values, from the position first on.
type cached struct {
	both  [2]*tensor.Variable
	first int
}

// NewCache returns an empty cache with room for that many positions.
func NewCache(capacity int) *Cache {
	return &Cache{capacity: capacity, layers: make(map[layerUse]*cached), uses: make(map[Module]int)}
}

// Len returns how many positions have been committed.
func (c *Cache) Len() int {
	if c == nil {
		return 0
	}
	c.start = nil // a step that is built on this number cannot be replayed
	return c.length
}

// position returns Len as a tensor.
func (c *Cache) position() *tensor.Tensor {
	if c != nil && c.start != nil {
		return c.start
	}
	return tensor.Scalar(c.Len())
}

// Positions returns the positions of the next n elements of the sequence.
func (c *Cache) Positions(n int) *tensor.Tensor { return tensor.Arange(n).Add(c.position()) }

// Expect says that n more positions are about to be fed, in any number of chunks. Rotary
// positions that depend on the length of the sequence then treat all those chunks alike.
func (c *Cache) Expect(n int) { c.expected = c.length + n }

// toCome returns how many positions are expected after a chunk.
func (c *Cache) toCome(chunk int) int {
	if c == nil {
		return 0
	}
	return max(c.expected-c.length-chunk, 0)
}

// Attend is causal [tensor.Attention] over what the cache holds for layer, then
// k and v. A mask in config covers the whole capacity. It panics if there is no room.
func (c *Cache) Attend(layer Module, q, k, v *tensor.Tensor, config tensor.AttentionConfig) *tensor.Tensor {
	config.Causal, config.Offset = true, 0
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
	if use.number > 0 && c.length > 0 && stored == nil {
		panic(&tensor.Error{Op: "cache", Shapes: [][]int{k.Shape()}, Reason: "a layer is used more often than for the first chunk; Commit after each"})
	}
	if stored == nil || c.length+c.chunk > stored.first+stored.size() {
		stored = c.makeRoom(stored, both, config.Window)
	}
	c.uses[layer]++
	c.layers[use], config.DynamicOffset = stored, c.position().Sub(stored.first)
	for i, fresh := range both {
		old := stored.both[i].Value()
		both[i] = old.IndexAdd(-2, tensor.Arange(c.chunk).Add(config.DynamicOffset), fresh) // onto zeros
		c.pending = append(c.pending, eval.Assignment{Variable: eval.VariableOf((*graph.Node)(old)), Value: (*graph.Node)(both[i])})
	}
	if mask := config.Mask; mask != nil && mask.Rank() > 0 && mask.Dim(-1) == c.capacity && config.Window > 0 {
		config.Mask = mask.IndexSelect(-1, tensor.Arange(stored.size()).Add(stored.first).Minimum(c.capacity-1))
	}
	return tensor.Attention(q, both[0], both[1], config)
}

func (s *cached) size() int { return s.both[0].Value().Dim(-2) }

// makeRoom returns zeros for the positions to come, after those of old that a window can still see.
func (c *Cache) makeRoom(old *cached, fresh [2]*tensor.Tensor, window int) *cached {
	size, kept := c.capacity, 0
	if window > 0 {
		size = min(window+max(window/2, c.chunk), size)
	}
	if old != nil {
		size, kept = max(size, old.size()), min(window-1, c.length)
	}
	moved := &cached{first: c.length - kept}
	for i, x := range fresh {
		shape := x.Shape()
		shape[len(shape)-2] = size - kept
		room := tensor.Full(x.DType(), 0, shape...).To(x.Device())
		if kept > 0 {
			room = tensor.Cat(-2, old.both[i].Value().IndexSelect(-2, tensor.Arange(kept).Add(moved.first-old.first)), room)
		}
		moved.both[i] = tensor.NewState(room)
	}
	return moved
}

// Commit evaluates outputs, and in the same plan stores the chunk that they were
// computed from. What is not among them can no longer be evaluated.
func (c *Cache) Commit(outputs ...*tensor.Tensor) error {
	if c == nil || slices.Contains(outputs, nil) { // Eval reports the nil
		return tensor.Eval(outputs...)
	}
	return c.commitBy(func(pending []eval.Assignment) error { return eval.Commit(pending, graph.Recast[graph.Node](outputs)) })
}

func (c *Cache) commitBy(commit func([]eval.Assignment) error) error {
	pending, chunk := c.pending, c.chunk
	c.pending, c.chunk, c.start = nil, 0, nil
	clear(c.uses)
	if err := commit(pending); err != nil {
		return err
	}
	c.length += chunk
	return nil
}
