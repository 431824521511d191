package nn

import (
	"cmp"
	"fmt"

	"github.com/scree-ml/scree/tensor"
)

// TransformerConfig describes an encoder or a decoder layer. The defaults are PyTorch's, but the batch is the first axis.
type TransformerConfig struct {
	Width, Heads int
	FeedForward  int      // the width of the hidden layer; 0 means 2048
	Dropout      *float64 // nil means 0.1
	Activation   Func     // nil means ReLU
	// NormFirst normalizes the input of each branch, in place of each residual sum.
	NormFirst bool
	// Causal lets each position of an encoder layer see only itself and earlier ones.
	// A decoder layer is always causal, unless it is Bidirectional.
	Causal, Bidirectional bool
}

// transformerLayer is what the two layers share. Its variables have PyTorch's names.
type transformerLayer struct {
	selfAttn         *packedAttention
	linear1, linear2 *Linear
	norm1, norm2     *LayerNorm
	dropout          *Dropout
	config           TransformerConfig
}

func newTransformerLayer(c TransformerConfig) transformerLayer {
	if c.Heads <= 0 || c.Width%c.Heads != 0 {
		misuse("transformer", fmt.Sprintf("width %d does not divide into %d heads", c.Width, c.Heads))
	}
	if c.Activation == nil {
		c.Activation = ReLU
	}
	hidden := cmp.Or(c.FeedForward, 2048)
	return transformerLayer{
		selfAttn: newPackedAttention(c.Width), linear1: NewLinear(c.Width, hidden), linear2: NewLinear(hidden, c.Width),
		norm1: NewLayerNorm(c.Width), norm2: NewLayerNorm(c.Width), dropout: NewDropout(*cmp.Or(c.Dropout, new(0.1))), config: c,
	}
}

func (l *transformerLayer) residual(norm *LayerNorm, x *tensor.Tensor, branch Func) *tensor.Tensor {
	if l.config.NormFirst {
		return x.Add(l.dropout.Forward(branch(norm.Forward(x))))
	}
	return norm.Forward(x.Add(l.dropout.Forward(branch(x))))
}

func (l *transformerLayer) feedForward(x *tensor.Tensor) *tensor.Tensor {
	return l.linear2.Forward(l.dropout.Forward(l.config.Activation(l.linear1.Forward(x))))
}

// attention returns the branch that attends to in.Memory or, if that is nil, to its own input.
func (l *transformerLayer) attention(a *packedAttention, in AttentionInputs) Func {
	return func(x *tensor.Tensor) *tensor.Tensor {
		memory, heads := cmp.Or(in.Memory, x), l.config.Heads
		options := tensor.AttentionConfig{Causal: l.config.Causal && in.Memory == nil, Mask: in.mask(), Dropout: l.dropout.Rate(), RNG: l.dropout.RNG()}
		return a.outProj.Forward(MergeHeads(tensor.Attention(a.project(0, x, heads), a.project(1, memory, heads), a.project(2, memory, heads), options)))
	}
}

// packedAttention holds the projections of queries, keys and values in one weight, as PyTorch does.
type packedAttention struct {
	inProjWeight, inProjBias *tensor.Variable
	outProj                  *Linear
}

func newPackedAttention(width int) *packedAttention {
	a := &packedAttention{tensor.NewVariable(tensor.Zeros(3*width, width)), tensor.NewVariable(tensor.Zeros(3 * width)), NewLinear(width, width)}
	InitXavierUniform(a.inProjWeight, 1)
	InitConstant(a.outProj.Bias, 0)
	return a
}

func (a *packedAttention) project(part int, x *tensor.Tensor, heads int) *tensor.Tensor {
	return SplitHeads(x.MatMul(a.inProjWeight.Value().Chunk(0, 3)[part].T()).Add(a.inProjBias.Value().Chunk(0, 3)[part]), heads)
}

// TransformerEncoderLayer is self-attention and then a feed-forward network, each with a residual connection and a layer norm.
type TransformerEncoderLayer struct{ transformerLayer }

// NewTransformerEncoderLayer returns a layer, initialized as in PyTorch. It panics if the heads do not divide the width.
func NewTransformerEncoderLayer(c TransformerConfig) *TransformerEncoderLayer {
	return &TransformerEncoderLayer{newTransformerLayer(c)}
}

// Forward maps [batch, positions, width] to the same shape.
func (l *TransformerEncoderLayer) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Encode(x, nil) }

// Encode is Forward with padding: nil, or a Bool [batch, positions] that is true at the positions to ignore.
func (l *TransformerEncoderLayer) Encode(x, padding *tensor.Tensor) *tensor.Tensor {
	x = l.residual(l.norm1, x, l.attention(l.selfAttn, AttentionInputs{Padding: padding}))
	return l.residual(l.norm2, x, l.feedForward)
}

// TransformerDecoderLayer is an encoder layer that also attends to a memory, such as an encoder's output.
type TransformerDecoderLayer struct {
	transformerLayer
	multiheadAttn *packedAttention
	norm3         *LayerNorm
}

// NewTransformerDecoderLayer returns a layer, initialized as in PyTorch. It panics if the heads do not divide the width.
func NewTransformerDecoderLayer(c TransformerConfig) *TransformerDecoderLayer {
	c.Causal = !c.Bidirectional
	return &TransformerDecoderLayer{newTransformerLayer(c), newPackedAttention(c.Width), NewLayerNorm(c.Width)}
}

// Decode maps x, [batch, positions, width], to the same shape. The memory is [batch, keys, width].
// Each has padding as [TransformerEncoderLayer.Encode] takes it.
func (l *TransformerDecoderLayer) Decode(x, padding, memory, memoryPadding *tensor.Tensor) *tensor.Tensor {
	if memory == nil {
		misuse("transformer", "a decoder layer needs a memory", x)
	}
	x = l.residual(l.norm1, x, l.attention(l.selfAttn, AttentionInputs{Padding: padding}))
	x = l.residual(l.norm2, x, l.attention(l.multiheadAttn, AttentionInputs{Memory: memory, Padding: memoryPadding}))
	return l.residual(l.norm3, x, l.feedForward)
}
