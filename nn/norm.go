package nn

import "github.com/scree-ml/scree/tensor"

// LayerNorm gives the last axis mean 0 and variance 1, then scales and shifts it.
type LayerNorm struct {
	Weight *tensor.Variable
	Bias   *tensor.Variable // or nil for none
	Eps    float64
}

// NewLayerNorm returns a layer with weight 1, bias 0 and Eps 1e-5.
func NewLayerNorm(width int) *LayerNorm {
	return &LayerNorm{tensor.NewVariable(tensor.Ones(width)), tensor.NewVariable(tensor.Zeros(width)), 1e-5}
}

// Forward normalizes [..., width].
func (l *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	if l.Bias == nil {
		return x.LayerNorm(l.Weight, 0, l.Eps)
	}
	return x.LayerNorm(l.Weight, l.Bias, l.Eps)
}
