package nn

import "github.com/scree-ml/scree/tensor"

// Activations as layers, for a [Sequential].
var (
	ReLU     = Func((*tensor.Tensor).ReLU)
	GELU     = Func((*tensor.Tensor).GELU)
	SiLU     = Func((*tensor.Tensor).SiLU)
	Tanh     = Func((*tensor.Tensor).Tanh)
	Sigmoid  = Func((*tensor.Tensor).Sigmoid)
	Softplus = Func((*tensor.Tensor).Softplus)
	Mish     = Func((*tensor.Tensor).Mish)
)

// LeakyReLU returns a layer that calls [tensor.Tensor.LeakyReLU].
func LeakyReLU(slope float64) Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.LeakyReLU(slope) }
}

// ELU returns a layer that calls [tensor.Tensor.ELU].
func ELU(alpha float64) Func { return func(x *tensor.Tensor) *tensor.Tensor { return x.ELU(alpha) } }

// PReLU is a leaky ReLU that learns its slopes.
type PReLU struct {
	Weight *tensor.Variable // one slope, or one for each channel on axis 1
}

// NewPReLU returns a layer with that many slopes of 0.25.
func NewPReLU(slopes int) *PReLU {
	return &PReLU{tensor.NewVariable(tensor.Full(tensor.Float32, 0.25, slopes))}
}

// Forward maps [batch, channels, ...] to the same shape.
func (p *PReLU) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.LeakyReLU(perChannel(p.Weight.Value(), x))
}
