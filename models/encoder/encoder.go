// Package encoder is the transformer whose every position sees every other, as in BERT and ViT.
// A family is a config for it, a head, and the names that its layers have in checkpoints.
package encoder

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Stack is the blocks of an encoder.
type Stack struct {
	Blocks []*Block
	Norm   *nn.LayerNorm // after the last block, with PreNorm

	Recompute nn.Recompute // of each block
}

// NewStack returns one with random weights.
func (c *Config) NewStack() *Stack {
	s := new(Stack)
	activation, _ := models.Activation("hidden_act", c.Activation)
	for range c.Layers {
		s.Blocks = append(s.Blocks, &Block{
			Attention:     nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: c.Width, Heads: c.Heads, Dropout: c.AttentionDropout}),
			AttentionNorm: c.NewNorm(), AttentionDropout: nn.NewDropout(c.Dropout),
			Up: nn.NewLinear(c.Width, c.Inner), Activation: nn.Func(activation), Down: nn.NewLinear(c.Inner, c.Width),
			MLPNorm: c.NewNorm(), MLPDropout: nn.NewDropout(c.Dropout), PreNorm: c.PreNorm,
		})
	}
	if c.PreNorm {
		s.Norm = c.NewNorm()
	}
	models.InitLinears(s, c.InitRange)
	return s
}

// NewNorm returns a layer norm of the model's width.
func (c *Config) NewNorm() *nn.LayerNorm {
	norm := nn.NewLayerNorm(c.Width)
	norm.Eps = c.Eps
	return norm
}

// Apply maps [batch, positions, width] to [picked positions, width].
func (s *Stack) Apply(x *tensor.Tensor, in models.Inputs) *tensor.Tensor {
	context := nn.AttentionInputs{Positions: in.Positions, Segments: in.Segments, Padding: in.Padding, Mask: in.Mask}
	for i, block := range s.Blocks {
		x = s.Recompute.Call(func() *tensor.Tensor {
			y := block.attend(x, context)
			if i == len(s.Blocks)-1 { // from here on no position needs another
				y = in.Pick(y)
			}
			return block.feedForward(y)
		})
	}
	if s.Norm != nil {
		return s.Norm.Forward(x)
	}
	return x
}

// A Block is one layer of the transformer. Either norm may be nil.
type Block struct {
	Attention        *nn.MultiHeadAttention
	AttentionDropout *nn.Dropout
	AttentionNorm    *nn.LayerNorm

	Up         *nn.Linear
	Activation nn.Layer
	Down       *nn.Linear
	MLPDropout *nn.Dropout
	MLPNorm    *nn.LayerNorm

	PreNorm bool
}

func (b *Block) attend(x *tensor.Tensor, in nn.AttentionInputs) *tensor.Tensor {
	return b.residual(x, b.AttentionNorm, func(x *tensor.Tensor) *tensor.Tensor { return b.AttentionDropout.Forward(b.Attention.Attend(x, in)) })
}

func (b *Block) feedForward(x *tensor.Tensor) *tensor.Tensor {
	return b.residual(x, b.MLPNorm, nn.Sequential{b.Up, b.Activation, b.Down, b.MLPDropout}.Forward)
}

func (b *Block) residual(x *tensor.Tensor, norm *nn.LayerNorm, sublayer nn.Func) *tensor.Tensor {
	switch {
	case norm == nil:
		return x.Add(sublayer(x))
	case b.PreNorm:
		return x.Add(sublayer(norm.Forward(x)))
	}
	return norm.Forward(x.Add(sublayer(x)))
}

// Names returns, for each block, the names that a family gives its layers.
func (s *Stack) Names(ofBlock func(*Block) models.Names) (names []models.Names) {
	for _, block := range s.Blocks {
		names = append(names, ofBlock(block))
	}
	return names
}
