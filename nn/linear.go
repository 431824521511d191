package nn

import (
	"math"

	"github.com/scree-ml/scree/tensor"
)

// Linear is the layer x·Wᵀ + b.
type Linear struct {
	Weight *tensor.Variable // [out, in]
	Bias   *tensor.Variable // [out], or nil for none

	// Transposed says that Weight is [in, out], as in GPT-2's checkpoints.
	Transposed bool
}

// NewLinear returns a layer with a bias, both uniform in ±1/√in as in PyTorch.
func NewLinear(in, out int) *Linear {
	l := &Linear{Weight: tensor.NewVariable(tensor.Zeros(out, in)), Bias: tensor.NewVariable(tensor.Zeros(out))}
	bound := 1 / math.Sqrt(float64(max(in, 1)))
	InitUniform(l.Weight, -bound, bound)
	InitUniform(l.Bias, -bound, bound)
	return l
}

// Forward maps [..., in] to [..., out].
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	weight := l.Weight.Value()
	if !l.Transposed {
		weight = weight.T()
	}
	if x = x.MatMul(weight); l.Bias != nil {
		x = x.Add(l.Bias)
	}
	return x
}

// Embedding is a table of vectors.
type Embedding struct {
	Weight *tensor.Variable // [count, width]
}

// NewEmbedding returns a table drawn from the standard normal distribution.
func NewEmbedding(count, width int) *Embedding {
	return &Embedding{tensor.NewVariable(tensor.SharedRNG().Normal(count, width))}
}

// Forward maps integer ids of any shape to [..., width].
func (e *Embedding) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return e.Weight.Value().IndexSelect(0, ids)
}
