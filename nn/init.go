package nn

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/scree-ml/scree/tensor"
)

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

// fans returns the inputs to each output of a weight, [out, in, window…], and
// the outputs of each input.
func fans(v *tensor.Variable) (in, out float64) {
	w := v.Value()
	return float64(w.Size() / max(w.Dim(0), 1)), float64(w.Size() / max(w.Dim(1), 1))
}

// InitXavierUniform starts a weight again with variance gain²·2/(fan in + fan out).
func InitXavierUniform(v *tensor.Variable, gain float64) {
	in, out := fans(v)
	bound := gain * math.Sqrt(6/(in+out))
	InitUniform(v, -bound, bound)
}

// InitXavierNormal is InitXavierUniform with a normal distribution.
func InitXavierNormal(v *tensor.Variable, gain float64) {
	in, out := fans(v)
	InitNormal(v, gain*math.Sqrt(2/(in+out)))
}

// InitKaimingUniform starts a weight again with variance gain²/fan in. For ReLU
// the gain is √2.
func InitKaimingUniform(v *tensor.Variable, gain float64) {
	in, _ := fans(v)
	InitUniform(v, -gain*math.Sqrt(3/in), gain*math.Sqrt(3/in))
}

// InitKaimingNormal is InitKaimingUniform with a normal distribution.
func InitKaimingNormal(v *tensor.Variable, gain float64) {
	in, _ := fans(v)
	InitNormal(v, gain/math.Sqrt(in))
}

// InitOrthogonal starts a weight again with orthogonal rows of length gain, or
// columns if there are fewer columns.
func InitOrthogonal(v *tensor.Variable, gain float64) error {
	w := v.Value()
	rows, cols := w.Dim(0), w.Size()/max(w.Dim(0), 1)
	random, err := tensor.SharedRNG().Normal(rows, cols).ToMatrix()
	if err != nil {
		return err
	}
	// The nearest orthogonal matrix to a normal one is uniformly distributed.
	var svd mat.SVD
	var left, right mat.Dense
	svd.Factorize(random, mat.SVDThin)
	svd.UTo(&left)
	svd.VTo(&right)
	return v.Set(tensor.FromMatrix(&left).MatMul(tensor.FromMatrix(right.T())).Mul(gain).Reshape(w.Shape()...))
}

// uniformByFanIn is PyTorch's default for weights and biases: uniform in ±1/√fanIn.
func uniformByFanIn(fanIn int, shape ...int) *tensor.Variable {
	bound := 1 / math.Sqrt(float64(max(fanIn, 1)))
	return tensor.NewVariable(tensor.SharedRNG().Uniform(shape...).Mul(2 * bound).Sub(bound))
}
