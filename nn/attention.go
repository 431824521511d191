package nn

import (
	"cmp"
	"fmt"

	"github.com/scree-ml/scree/tensor"
)

// SplitHeads views [batch, positions, heads·width] as [batch, heads, positions, width].
func SplitHeads(x *tensor.Tensor, heads int) *tensor.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), heads, x.Dim(2)/max(heads, 1)).Transpose(1, 2)
}

// MergeHeads undoes SplitHeads.
func MergeHeads(x *tensor.Tensor) *tensor.Tensor { return x.Transpose(1, 2).Flatten(2, 3) }

// MultiHeadAttentionConfig describes a [MultiHeadAttention].
type MultiHeadAttentionConfig struct {
	Width, Heads int
	// KVHeads is the number of key and value heads, which groups of query heads
	// share; 0 means Heads.
	KVHeads int
	// HeadWidth is the width of each head; 0 means Width/Heads.
	HeadWidth int
	NoBias    bool
	// Causal lets each position see only itself and those before.
	Causal  bool
	Dropout float64 // of the attention weights
	Rotary  *Rotary // nil for none
}

// MultiHeadAttention mixes positions by attention. Its variables have Llama's names.
type MultiHeadAttention struct {
	Query   *Linear `nn:"q_proj"`
	Key     *Linear `nn:"k_proj"`
	Value   *Linear `nn:"v_proj"`
	Out     *Linear `nn:"o_proj"`
	Dropout *Dropout

	config MultiHeadAttentionConfig
}

// NewMultiHeadAttention returns a layer. It panics if the heads do not divide evenly.
func NewMultiHeadAttention(c MultiHeadAttentionConfig) *MultiHeadAttention {
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	if min(c.Heads, c.KVHeads) <= 0 || c.Heads%c.KVHeads != 0 || c.HeadWidth == 0 && c.Width%c.Heads != 0 {
		panic(&tensor.Error{Op: "attention", Reason: fmt.Sprintf("width %d, %d heads and %d key heads do not divide evenly", c.Width, c.Heads, c.KVHeads)})
	}
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/c.Heads)
	a := &MultiHeadAttention{
		Query: NewLinear(c.Width, c.Heads*c.HeadWidth), Key: NewLinear(c.Width, c.KVHeads*c.HeadWidth),
		Value: NewLinear(c.Width, c.KVHeads*c.HeadWidth), Out: NewLinear(c.Heads*c.HeadWidth, c.Width),
		Dropout: NewDropout(c.Dropout), config: c,
	}
	if c.NoBias {
		a.Query.Bias, a.Key.Bias, a.Value.Bias, a.Out.Bias = nil, nil, nil, nil
	}
	return a
}

// AttentionInputs holds what [MultiHeadAttention.Attend] may be given beside x.
type AttentionInputs struct {
	// Memory, [batch, keys, width], gives the keys and values in place of x.
	Memory *tensor.Tensor
	// Padding, a Bool [batch, keys], is true at the keys to pass over. With a
	// cache it covers the whole capacity.
	Padding *tensor.Tensor
	// Cache holds the positions before x, for causal self-attention.
	Cache *Cache
	// Positions, [batch, positions], replaces the count from 0 or from the cache
	// that rotary positions take, for self-attention.
	Positions *tensor.Tensor
	// Segments, [batch, positions], packs several sequences into a row; see [tensor.AttentionConfig].
	Segments *tensor.Tensor
}

func (in AttentionInputs) positionsOf(heads *tensor.Tensor) *tensor.Tensor {
	if in.Positions != nil {
		return in.Positions
	}
	return in.Cache.Positions(heads.Dim(2))
}

// Forward is self-attention over [batch, positions, width].
func (a *MultiHeadAttention) Forward(x *tensor.Tensor) *tensor.Tensor {
	return a.Attend(x, AttentionInputs{})
}

// Attend is Forward with more inputs.
func (a *MultiHeadAttention) Attend(x *tensor.Tensor, in AttentionInputs) *tensor.Tensor {
	c, memory := &a.config, cmp.Or(in.Memory, x)
	if in.Cache != nil && (!c.Causal || in.Memory != nil) {
		panic(&tensor.Error{Op: "attention", Shapes: [][]int{x.Shape()}, Reason: "only causal self-attention can be cached"})
	}
	q := SplitHeads(a.Query.Forward(x), c.Heads)
	k, v := SplitHeads(a.Key.Forward(memory), c.KVHeads), SplitHeads(a.Value.Forward(memory), c.KVHeads)
	if c.Rotary != nil {
		q, k = c.Rotary.Apply(q, in.positionsOf(q)), c.Rotary.Apply(k, in.positionsOf(k))
	}
	options := tensor.AttentionConfig{Dropout: a.Dropout.Rate(), Segments: in.Segments}
	if in.Padding != nil {
		options.Mask = in.Padding.Not().Unsqueeze(1).Unsqueeze(1)
	}
	if c.Causal {
		return a.Out.Forward(MergeHeads(in.Cache.Attend(a, q, k, v, options)))
	}
	return a.Out.Forward(MergeHeads(tensor.Attention(q, k, v, options)))
}
