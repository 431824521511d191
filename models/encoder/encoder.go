// Package encoder is the transformer whose every position sees every other, as in BERT and ViT.
// A family is a config for it, a head, and the names that its layers have in checkpoints.
package encoder

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/nn"
)

// NewStack returns blocks with random weights.
func (c *Config) NewStack() *block.Stack {
	s := new(block.Stack)
	activation, _ := models.Activation("hidden_act", c.Activation)
	for range c.Layers {
		attention := nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: c.Width, Heads: c.Heads, Dropout: c.AttentionDropout})
		s.Blocks = append(s.Blocks, &block.Block{
			Mixer: block.Attention{MultiHeadAttention: attention}, MixerNorm: c.NewNorm(), MixerDropout: nn.NewDropout(c.Dropout),
			FeedForward:     &block.MLP{Up: nn.NewLinear(c.Width, c.Inner), Activation: activation, Down: nn.NewLinear(c.Inner, c.Width)},
			FeedForwardNorm: c.NewNorm(), FeedForwardDropout: nn.NewDropout(c.Dropout), PostNorm: !c.PreNorm,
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

// BlockNames returns, for each block of a stack from NewStack, the names that a family gives its layers.
func BlockNames(s *block.Stack, of func(b *block.Block, attention block.Attention, mlp *block.MLP) models.Names) (names []models.Names) {
	for _, b := range s.Blocks {
		names = append(names, of(b, b.Mixer.(block.Attention), b.FeedForward.(*block.MLP)))
	}
	return names
}
