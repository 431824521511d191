// Package gpt2 is OpenAI's GPT-2, with the names of Hugging Face's checkpoints.
package gpt2

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Model is GPT-2 with its language-modelling head.
type Model struct {
	Tokens    *nn.Embedding `nn:"transformer.wte"`
	Positions *nn.Embedding `nn:"transformer.wpe"`
	Dropout   *nn.Dropout
	Blocks    []*Block      `nn:"transformer.h"`
	Norm      *nn.LayerNorm `nn:"transformer.ln_f"`
	Output    *nn.Linear    `nn:"lm_head"`

	Recompute nn.Recompute // of each block
	info      models.Info
}

// Forward runs the model up to its head.
func (m *Model) Forward(in models.Inputs) models.Outputs {
	x := m.Tokens.Forward(in.IDs).Add(m.Positions.Forward(in.PositionIDs()))
	x = m.Dropout.Forward(x)
	for _, block := range m.Blocks {
		x = m.Recompute.Call(func() *tensor.Tensor { return block.Apply(x, in) })
	}
	return models.Outputs{Hidden: m.Norm.Forward(x)}
}

// Head gives the logits of the next token.
func (m *Model) Head() models.Head { return models.Head{m.Output} }

// Info describes the model.
func (m *Model) Info() models.Info { return m.info }

// Block is one layer of the transformer.
type Block struct {
	AttentionNorm *nn.LayerNorm `nn:"ln_1"`
	Attention     *Attention    `nn:"attn"`
	MLPNorm       *nn.LayerNorm `nn:"ln_2"`
	MLP           *MLP
}

// Apply maps [batch, positions, width] to the same shape.
func (b *Block) Apply(x *tensor.Tensor, in models.Inputs) *tensor.Tensor {
	x = x.Add(b.Attention.Apply(b.AttentionNorm.Forward(x), in))
	return x.Add(b.MLP.Forward(b.MLPNorm.Forward(x)))
}

// Attention is causal self-attention with several heads.
type Attention struct {
	QKV           *nn.Linear `nn:"c_attn"`
	Out           *nn.Linear `nn:"c_proj"`
	WeightDropout *nn.Dropout
	Dropout       *nn.Dropout
	Heads         int
	Scale         float64
}

// Apply maps [batch, positions, width] to the same shape.
func (a *Attention) Apply(x *tensor.Tensor, in models.Inputs) *tensor.Tensor {
	qkv := a.QKV.Forward(x).Chunk(-1, 3)
	q, k, v := nn.SplitHeads(qkv[0], a.Heads), nn.SplitHeads(qkv[1], a.Heads), nn.SplitHeads(qkv[2], a.Heads)
	options := tensor.AttentionConfig{Scale: a.Scale, Dropout: a.WeightDropout.Rate(), RNG: a.WeightDropout.RNG(), Segments: in.Segments}
	if in.SharesPrefixes {
		options.Depths = in.Positions
	}
	mixed := in.Cache.Attend(a, q, k, v, options)
	return a.Dropout.Forward(a.Out.Forward(nn.MergeHeads(mixed)))
}

// MLP transforms each position by itself.
type MLP struct {
	In         *nn.Linear `nn:"c_fc"`
	Out        *nn.Linear `nn:"c_proj"`
	Dropout    *nn.Dropout
	Activation func(*tensor.Tensor) *tensor.Tensor
}

// Forward maps [..., width] to the same shape.
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Dropout.Forward(m.Out.Forward(m.Activation(m.In.Forward(x))))
}
