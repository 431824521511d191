package decoder

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/nn"
)

// build returns a model with random weights, in training mode.
func (c *Config) build() *Model {
	m := &Model{Tokens: nn.NewEmbedding(c.Vocabulary, c.Width), Stack: &block.Stack{Norm: c.norm(c.Width)}, Output: nn.NewLinear(c.Width, c.Vocabulary).WithBias(false)}
	m.Output.SoftCap, m.config = c.LogitCap, *c
	m.info = models.Info{Vocabulary: c.Vocabulary, Positions: c.longest(), Width: c.Width, HeadWidth: c.HeadWidth}
	if s := c.scaling(); s.Type == "longrope" && c.OriginalPositions > 0 {
		m.info.Recache = s.OriginalPositions
	}
	if n := c.Positions; c.Reshape == nil { // past n, dynamic rotary positions depend on the length, as LongRoPE's do past Recache
		m.info.ShareLimit = min(n, cmp.Or(m.info.Recache, n))
	}
	full := c.rotary()
	sliding := full
	if c.SlidingRotaryBase != 0 {
		sliding = nn.NewRotary(c.rotaryWidth(), c.SlidingRotaryBase)
	}
	for layer := range c.Layers {
		attention := c.attention()
		attention.Rotary = full
		if c.slides(layer) {
			attention.Rotary, attention.Window = sliding, c.Window
		}
		if c.skipsRotary(layer) {
			attention.Rotary = nil
		}
		b := c.block(nn.NewMultiHeadAttention(attention))
		if c.Reshape != nil {
			c.Reshape(b, layer)
		}
		m.Stack.Blocks = append(m.Stack.Blocks, b)
	}

	models.InitLinears(m, c.InitRange)
	nn.InitNormal(m.Tokens.Weight, c.InitRange)
	if c.Padding != nil {
		m.Tokens.Padding = new((*c.Padding + c.Vocabulary) % c.Vocabulary) // it may count from the end
		if *c.Padding >= c.Vocabulary {                                    // as a family's default can be, for a new small model
			m.Tokens.Padding = nil
		}
	}
	if c.Tied {
		m.Output.Weight = m.Tokens.Weight
	}
	return m
}

func (c *Config) attention() nn.MultiHeadAttentionConfig {
	attention := nn.MultiHeadAttentionConfig{
		Width: c.Width, Heads: c.Heads, KVHeads: c.KVHeads, HeadWidth: c.HeadWidth, NoBias: !c.AttentionBias,
		Causal: true, Dropout: c.AttentionDropout, SoftCap: c.AttentionCap, Joint: c.JointProjections,
	}
	if c.QueryScalar != 0 {
		attention.Scale = 1 / math.Sqrt(c.QueryScalar)
	}
	return attention
}

func (c *Config) block(attention *nn.MultiHeadAttention) *block.Block {
	b := &block.Block{MixerNorm: c.norm(c.Width), Mixer: block.Attention{MultiHeadAttention: attention}, FeedForward: c.mlp()}
	if c.NoOutputBias {
		attention.Out.Bias = nil
	}
	if c.QueryKeyNorms {
		attention.QueryNorm, attention.KeyNorm = c.norm(c.HeadWidth), c.norm(c.HeadWidth)
	}
	if c.Sandwich {
		b.Sandwich = &block.Sandwich{AfterMixer: c.norm(c.Width), BeforeFeedForward: c.norm(c.Width), AfterFeedForward: c.norm(c.Width)}
	} else {
		b.FeedForwardNorm = c.norm(c.Width)
	}
	if c.ResidualDropout > 0 {
		b.MixerDropout, b.FeedForwardDropout = nn.NewDropout(c.ResidualDropout), nn.NewDropout(c.ResidualDropout)
	}
	return b
}

func (c *Config) mlp() *block.MLP {
	m := new(block.MLP)
	if c.JointProjections {
		m.GateAndUp = nn.NewLinear(c.Width, 2*c.Inner).WithBias(c.MLPBias)
	} else {
		m.Gate, m.Up = nn.NewLinear(c.Width, c.Inner).WithBias(c.MLPBias), nn.NewLinear(c.Width, c.Inner).WithBias(c.MLPBias)
	}
	m.Down = nn.NewLinear(c.Inner, c.Width).WithBias(c.MLPBias)
	m.Activation, _ = models.Activation("hidden_act", c.Activation)
	return m
}

func (c *Config) norm(width int) *nn.RMSNorm {
	norm := nn.NewRMSNorm(width)
	norm.Eps, norm.ZeroCentered = c.Eps, c.ZeroCenteredNorm
	if norm.ZeroCentered {
		nn.InitConstant(norm.Weight, 0)
	}
	return norm
}
