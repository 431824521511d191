// Package llama is the Llama family, which SmolLM2 belongs to, with the names of
// Hugging Face's checkpoints. Importing it registers the model type "llama" with
// package models.
package llama

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Model is Llama with its language-modelling head.
type Model struct {
	Tokens *nn.Embedding `nn:"model.embed_tokens"`
	Blocks []*Block      `nn:"model.layers"`
	Norm   *nn.RMSNorm   `nn:"model.norm"`
	Head   *nn.Linear    `nn:"lm_head"`

	Recompute nn.Recompute // of each block
	info      models.Info
}

// Forward maps tokens, [batch, positions], to the logits of the token after
// each, [batch, positions, vocabulary].
func (m *Model) Forward(tokens *tensor.Tensor) *tensor.Tensor { return m.Logits(m.Hidden(tokens, nil)) }

// Hidden is Forward up to the head, for tokens that follow those in the cache.
func (m *Model) Hidden(tokens *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	x := m.Tokens.Forward(tokens)
	for _, block := range m.Blocks {
		x = m.Recompute.Call(func() *tensor.Tensor { return block.Forward(x, cache) })
	}
	return m.Norm.Forward(x)
}

// Logits applies the head.
func (m *Model) Logits(hidden *tensor.Tensor) *tensor.Tensor { return m.Head.Forward(hidden) }

// Info describes the model.
func (m *Model) Info() models.Info { return m.info }

// Block is one layer of the transformer.
type Block struct {
	AttentionNorm *nn.RMSNorm            `nn:"input_layernorm"`
	Attention     *nn.MultiHeadAttention `nn:"self_attn"`
	MLPNorm       *nn.RMSNorm            `nn:"post_attention_layernorm"`
	MLP           *MLP
}

// Forward maps [batch, positions, width] to the same shape.
func (b *Block) Forward(x *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	x = x.Add(b.Attention.Attend(b.AttentionNorm.Forward(x), nn.AttentionInputs{Cache: cache}))
	return x.Add(b.MLP.Forward(b.MLPNorm.Forward(x)))
}

// MLP is a gated feed-forward layer: SwiGLU, if its activation is SiLU.
type MLP struct {
	Gate       *nn.Linear `nn:"gate_proj"`
	Up         *nn.Linear `nn:"up_proj"`
	Down       *nn.Linear `nn:"down_proj"`
	Activation func(*tensor.Tensor) *tensor.Tensor
}

// Forward maps [..., width] to the same shape.
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Down.Forward(m.Activation(m.Gate.Forward(x)).Mul(m.Up.Forward(x)))
}
