package nn

import "github.com/scree-ml/scree/tensor"

// Initializers draw from the generator that [tensor.Seed] seeds. Nothing is
// computed until a variable is first used, so initializing twice costs nothing.

// InitNormal starts v again from a normal distribution with mean 0.
func InitNormal(v *tensor.Variable, std float64) {
	v.Reset(tensor.SharedRNG().NormalLike(v.Value()).Mul(std))
}

// InitUniform starts v again from the uniform distribution on [lo, hi).
func InitUniform(v *tensor.Variable, lo, hi float64) {
	v.Reset(tensor.SharedRNG().UniformLike(v.Value()).Mul(hi - lo).Add(lo))
}

// InitConstant starts v again with every element equal to value.
func InitConstant(v *tensor.Variable, value float64) { v.Reset(tensor.FullLike(v.Value(), value)) }
