package conformance

import (
	"math/rand/v2"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

// smoothOps keep the shape [n, n] and the size of the elements, and do not magnify rounding errors.
var smoothOps = []func(x, y, vector T) T{
	func(x, y, _ T) T { return x.Add(y) },
	func(x, y, _ T) T { return x.Mul(y.Sigmoid()) },
	func(x, y, _ T) T { return x.MatMul(y).Mul(0.15) },
	func(x, y, vector T) T { return x.Mul(0.15).MatMul(y.T()).Add(vector) },
	func(x, y, vector T) T { return x.Add(y.Mul(0.15).MatMul(x).Add(vector)) },
	func(x, y, vector T) T { return x.Add(y.LayerNorm(vector, vector, 0.5)) },
	func(x, y, vector T) T { return x.RMSNorm(vector, 0.5).Sub(y.Mean(0)) },
	func(x, y, _ T) T { return tensor.Cat(1, x, y).Narrow(1, 3, x.Dim(1)) },
	func(x, y, _ T) T { return tensor.Attention(x, y, x, tensor.AttentionConfig{Causal: true, Scale: 0.05}) },
	func(x, y, _ T) T { return x.Add(y.CumSum(0).Mul(0.1)) },
	func(x, _, _ T) T { return x.T() },
	func(x, _, _ T) T { return x.Flip(0).SiLU() },
}

// descendRandomGraph returns the variables after three steps against a graph that the seed chooses.
func descendRandomGraph(t *testing.T, device backend.Device, seed uint64) T {
	rng, choose := tensor.NewRNG(seed), rand.New(rand.NewPCG(seed, 0))
	n := []int{33, 40}[choose.IntN(2)]
	a, b, vector := rng.Normal(n, n).Clone(), rng.Normal(n, n).Clone(), rng.Normal(n).Clone()
	variables := []*tensor.Variable{tensor.NewVariable(a.To(device)), tensor.NewVariable(b.To(device)), tensor.NewVariable(vector.To(device))}
	for range 3 {
		choose := rand.New(rand.NewPCG(seed, 1))
		values := []T{variables[0].Value(), variables[1].Value()}
		for range 6 {
			op := smoothOps[choose.IntN(len(smoothOps))]
			values = append(values, op(values[len(values)-1], values[choose.IntN(len(values))], variables[2].Value()))
		}
		wrt := []T{values[0], values[1], variables[2].Value()}
		loss := values[len(values)-1].Mul(a).Sum().Add(wrt[0].Sum()).Add(wrt[2].Sum())
		var assignments []tensor.Assignment
		for i, grad := range autograd.Grad(loss, wrt...) {
			assignments = append(assignments, variables[i].Assign(wrt[i].Sub(grad.Mul(0.001))))
		}
		testutil.Must(t, tensor.Commit(assignments))
	}
	return tensor.Cat(0, variables[0].Value().Sub(a), variables[1].Value().Sub(b), variables[2].Value().Sub(vector).Unsqueeze(0)).To(cpu.Default()).Clone()
}

// checkRandomGraphs tries the planner's passes in combinations that no model does.
func checkRandomGraphs(t *testing.T, device backend.Device, tolerance float64) {
	for seed := range uint64(20) {
		if off := distance(t, descendRandomGraph(t, device, seed), descendRandomGraph(t, cpu.Default(), seed)); !(off <= tolerance) {
			t.Errorf("graph %d: the changes are off by %v of their norm, and not at most %v", seed, off, tolerance)
		}
	}
}

// distance is relative to the norm of want.
func distance(t *testing.T, got, want T) float64 {
	squares := got.To(cpu.Default()).Sub(want).Square().Sum().Div(want.Square().Sum())
	return testutil.Values[float64](t, squares.Sqrt())[0]
}
