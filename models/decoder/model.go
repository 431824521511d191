// Package decoder is the transformer that Llama and its descendants share, with the
// names of Hugging Face's checkpoints. Each of them is a [Family]: some defaults, and
// a few lines on how it differs.
package decoder

import (
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/nn"
)

// Model is a decoder with its language-modelling head.
type Model struct {
	Tokens *nn.Embedding `nn:"model.embed_tokens"`
	Stack  *block.Stack  `nn:"model"`
	Output *nn.Linear    `nn:"lm_head"`

	config Config `nn:"-"`
	info   models.Info
}

// Forward runs the model up to its head.
func (m *Model) Forward(in models.Inputs) models.Outputs {
	x := m.Tokens.Forward(in.IDs)
	if m.config.ScaledEmbedding {
		x = x.Mul(math.Sqrt(float64(m.config.Width)))
	}
	return models.Outputs{Hidden: m.Stack.Forward(x, in)}
}

// Head gives the logits of the next token.
func (m *Model) Head() models.Head { return models.Head{m.Output} }

// Info describes the model.
func (m *Model) Info() models.Info { return m.info }
