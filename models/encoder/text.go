package encoder

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Text is an encoder of tokens, and a [models.Body].
type Text struct {
	Tokens           *nn.Embedding
	Positions, Types *nn.Embedding // either may be nil
	// FirstPosition is the row of Positions that a text starts at.
	FirstPosition int
	Norm          *nn.LayerNorm
	Dropout       *nn.Dropout
	Stack         *Stack
}

// NewText returns one with random weights.
func (c *Config) NewText() *Text {
	table := func(rows int) *nn.Embedding {
		e := nn.NewEmbedding(rows, c.Width)
		nn.InitNormal(e.Weight, c.InitRange)
		return e
	}
	t := &Text{Tokens: table(c.Vocabulary), Positions: table(c.Positions), Norm: c.NewNorm(), Dropout: nn.NewDropout(c.Dropout), Stack: c.NewStack()}
	if t.Tokens.Padding = c.Padding; c.Types > 0 {
		t.Types = table(c.Types)
	}
	return t
}

// Encode returns the vectors of the picked tokens.
func (t *Text) Encode(in models.Inputs) *tensor.Tensor {
	x := t.Tokens.Forward(in.IDs)
	if t.Types != nil {
		types := tensor.ZerosLike(in.IDs)
		if in.Types != nil && t.Types.Weight.Value().Dim(0) > 1 {
			types = in.Types
		}
		x = x.Add(t.Types.Forward(types))
	}
	if t.Positions != nil {
		x = x.Add(t.Positions.Forward(in.PositionIDs().Add(t.FirstPosition)))
	}
	return t.Stack.Apply(t.Dropout.Forward(t.Norm.Forward(x)), in)
}

// NewNetwork returns one whose body is t, with no head yet. Its class is the start of its architecture's name, such as Bert.
func (c *Config) NewNetwork(t *Text, prefix string, names models.Names, fields models.Config, class string, head models.Head) *models.Network {
	return &models.Network{
		Names: models.Names{prefix: names}, Prefix: prefix, Unprefixed: head == models.NoHead, Body: t, Pooling: "cls",
		Width: c.Width, Vocabulary: c.Vocabulary, Positions: c.Positions - t.FirstPosition,
		Config: fields.With(models.Config{"architectures": []string{class + string(head)}}),
	}
}
