package decoder

import (
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// build returns a model with random weights, in training mode.
func (c *Config) build() *Model {
	m := &Model{Tokens: nn.NewEmbedding(c.Vocabulary, c.Width), Norm: c.norm(c.Width), Head: nn.NewLinearWith(c.Width, c.Vocabulary, false)}
	m.Head.SoftCap, m.config, m.info = c.LogitCap, *c, models.Info{Vocabulary: c.Vocabulary, Positions: c.longest()}
	if s := c.scaling(); s.Type == "longrope" && c.OriginalPositions > 0 {
		m.info.Recache = s.OriginalPositions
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
		if c.SkipsRotary != nil && c.SkipsRotary(layer) {
			attention.Rotary = nil
		}
		m.Blocks = append(m.Blocks, c.block(nn.NewMultiHeadAttention(attention)))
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
		m.Head.Weight = m.Tokens.Weight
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

func (c *Config) block(attention *nn.MultiHeadAttention) *Block {
	b := &Block{AttentionNorm: c.norm(c.Width), Attention: attention, MLP: c.mlp()}
	if c.NoOutputBias {
		attention.Out.Bias = nil
	}
	if c.QueryKeyNorms {
		attention.QueryNorm, attention.KeyNorm = c.norm(c.HeadWidth), c.norm(c.HeadWidth)
	}
	if c.Sandwich {
		b.Sandwich = &Sandwich{c.norm(c.Width), c.norm(c.Width), c.norm(c.Width)}
	} else {
		b.MLPNorm = c.norm(c.Width)
	}
	if c.ResidualDropout > 0 {
		b.Dropout = nn.NewDropout(c.ResidualDropout)
	}
	return b
}

func (c *Config) mlp() *MLP {
	m := new(MLP)
	if c.JointProjections {
		m.GateAndUp = nn.NewLinearWith(c.Width, 2*c.Inner, c.MLPBias)
	} else {
		m.Gate, m.Up = nn.NewLinearWith(c.Width, c.Inner, c.MLPBias), nn.NewLinearWith(c.Width, c.Inner, c.MLPBias)
	}
	m.Down = nn.NewLinearWith(c.Inner, c.Width, c.MLPBias)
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
