// Package decoder is the transformer that Llama and its descendants share, with the
// names of Hugging Face's checkpoints. Each of them is a [Family]: some defaults, and
// a few lines on how it differs.
package decoder

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Model is a decoder with its language-modelling head.
type Model struct {
	Tokens *nn.Embedding `nn:"model.embed_tokens"`
	Blocks []*Block      `nn:"model.layers"`
	Norm   *nn.RMSNorm   `nn:"model.norm"`
	Head   *nn.Linear    `nn:"lm_head"`

	Recompute nn.Recompute // of each block
	config    Config       `nn:"-"`
	info      models.Info
}

// Forward maps tokens, [batch, positions], to the logits of the token after
// each, [batch, positions, vocabulary].
func (m *Model) Forward(tokens *tensor.Tensor) *tensor.Tensor { return m.Logits(m.Hidden(tokens, nil)) }

// Hidden is Body for tokens that follow those in the cache, which may be nil.
func (m *Model) Hidden(tokens *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	return m.Body(models.Inputs{IDs: tokens, Cache: cache})
}

// Body is the model up to its head.
func (m *Model) Body(in models.Inputs) *tensor.Tensor {
	x := m.Tokens.Forward(in.IDs)
	if m.config.ScaledEmbedding {
		x = x.Mul(math.Sqrt(float64(m.config.Width)))
	}
	for _, block := range m.Blocks {
		x = m.Recompute.Call(func() *tensor.Tensor { return block.Apply(x, in) })
	}
	return m.Norm.Forward(x)
}

// Logits applies the head.
func (m *Model) Logits(hidden *tensor.Tensor) *tensor.Tensor { return m.Head.Forward(hidden) }

// Parts gives the body and the head apart.
func (m *Model) Parts() models.Parts {
	n := m.config.Positions // past which dynamic rotary positions depend on the length, as LongRoPE's do past Recache
	return models.Parts{Of: m, Body: m.Body, Head: m.Head, MaskedUpTo: min(n, cmp.Or(m.config.Window, n), cmp.Or(m.info.Recache, n))}
}

// Info describes the model.
func (m *Model) Info() models.Info { return m.info }

// Config returns its shape.
func (m *Model) Config() Config { return m.config }

// Block is one layer of the transformer.
type Block struct {
	AttentionNorm *nn.RMSNorm            `nn:"input_layernorm"`
	Attention     *nn.MultiHeadAttention `nn:"self_attn"`
	// MLPNorm is nil in a block with a Sandwich, whose checkpoints give its name to another norm.
	MLPNorm  *nn.RMSNorm `nn:"post_attention_layernorm"`
	MLP      *MLP
	Sandwich *Sandwich   `nn:",inline"`
	Dropout  *nn.Dropout // of what is added to the residual stream, or nil
}

// A Sandwich has a norm after attention, and one on each side of the MLP, as in Gemma.
type Sandwich struct {
	AfterAttention *nn.RMSNorm `nn:"post_attention_layernorm"`
	BeforeMLP      *nn.RMSNorm `nn:"pre_feedforward_layernorm"`
	AfterMLP       *nn.RMSNorm `nn:"post_feedforward_layernorm"`
}

// Forward is Apply for positions that follow those in the cache, which may be nil.
func (b *Block) Forward(x *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	return b.Apply(x, models.Inputs{Cache: cache})
}

// Apply maps [batch, positions, width] to the same shape.
func (b *Block) Apply(x *tensor.Tensor, in models.Inputs) *tensor.Tensor {
	context := nn.AttentionInputs{Cache: in.Cache, Positions: in.Positions, Segments: in.Segments, Padding: in.Padding, Mask: in.Mask}
	attended := b.Attention.Attend(b.AttentionNorm.Forward(x), context)
	if s := b.Sandwich; s != nil {
		x = x.Add(s.AfterAttention.Forward(attended))
		return x.Add(s.AfterMLP.Forward(b.MLP.Forward(s.BeforeMLP.Forward(x))))
	}
	x = x.Add(b.drop(attended))
	return x.Add(b.drop(b.MLP.Forward(b.MLPNorm.Forward(x))))
}

func (b *Block) drop(x *tensor.Tensor) *tensor.Tensor {
	if b.Dropout == nil {
		return x
	}
	return b.Dropout.Forward(x)
}

// MLP is a gated feed-forward layer: SwiGLU, if its activation is SiLU.
type MLP struct {
	Gate       *nn.Linear `nn:"gate_proj"`
	Up         *nn.Linear `nn:"up_proj"`
	Down       *nn.Linear `nn:"down_proj"`
	Activation func(*tensor.Tensor) *tensor.Tensor
	// GateAndUp, if not nil, is those two as one layer.
	GateAndUp *nn.Linear `nn:"gate_up_proj"`
}

// Forward maps [..., width] to the same shape.
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	if m.GateAndUp != nil {
		halves := m.GateAndUp.Forward(x).Chunk(-1, 2)
		return m.Down.Forward(m.Activation(halves[0]).Mul(halves[1]))
	}
	return m.Down.Forward(m.Activation(m.Gate.Forward(x)).Mul(m.Up.Forward(x)))
}
