package gpt2

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// New returns a model with random weights, drawn as in the paper, in training mode.
func New(c Config) (*Model, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	m := &Model{
		Tokens:    c.embedding(c.Vocabulary),
		Positions: c.embedding(c.Positions),
		Dropout:   nn.NewDropout(c.EmbeddingDropout),
		Norm:      c.norm(),
	}
	for layer := range c.Layers {
		m.Blocks = append(m.Blocks, c.block(layer))
	}
	m.Output = &nn.Linear{Weight: m.Tokens.Weight}
	if !c.Tied {
		m.Output.Weight = c.embedding(c.Vocabulary).Weight
	}
	identity := models.Config{"model_type": "gpt2", "architectures": []string{"GPT2LMHeadModel"}}
	m.info = models.Info{
		Config: identity.With(c), Vocabulary: c.Vocabulary, Positions: c.Positions,
		Width: c.Width, HeadWidth: c.Width / c.Heads, ShareLimit: c.Positions,
	}
	return m, nil
}

func (c Config) block(layer int) *Block {
	scale := 1.0
	if c.ScaleByWidth {
		scale /= math.Sqrt(float64(c.Width / c.Heads))
	}
	if c.ScaleByLayer {
		scale /= float64(layer + 1)
	}
	// Each block adds to the residual stream twice, so its output projections start smaller.
	inner, residualStd := cmp.Or(c.Inner, 4*c.Width), c.InitRange/math.Sqrt(float64(2*c.Layers))
	activation, _ := models.Activation("activation_function", c.Activation)
	return &Block{
		AttentionNorm: c.norm(),
		Attention: &Attention{
			QKV:           linear(c.Width, 3*c.Width, c.InitRange),
			Out:           linear(c.Width, c.Width, residualStd),
			WeightDropout: nn.NewDropout(c.AttentionDropout),
			Dropout:       nn.NewDropout(c.ResidualDropout),
			Heads:         c.Heads,
			Scale:         scale,
		},
		MLPNorm: c.norm(),
		MLP: &MLP{
			In:         linear(c.Width, inner, c.InitRange),
			Out:        linear(inner, c.Width, residualStd),
			Dropout:    nn.NewDropout(c.ResidualDropout),
			Activation: activation,
		},
	}
}

func (c Config) embedding(count int) *nn.Embedding {
	e := nn.NewEmbedding(count, c.Width)
	nn.InitNormal(e.Weight, c.InitRange)
	return e
}

func (c Config) norm() *nn.LayerNorm {
	norm := nn.NewLayerNorm(c.Width)
	norm.Eps = c.Eps
	return norm
}

func linear(in, out int, std float64) *nn.Linear {
	weight := tensor.SharedRNG().Normal(in, out).Mul(std)
	return &nn.Linear{Weight: tensor.NewVariable(weight), Bias: tensor.NewVariable(tensor.Zeros(out)), Transposed: true}
}
