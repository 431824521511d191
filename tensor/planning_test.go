package tensor_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/scree-ml/scree/tensor"
)

type T = *tensor.Tensor

// squareOps keep the shape [n, n], so any can follow any other.
var squareOps = []func(x, y T) T{
	func(x, y T) T { return x.Add(y) },
	func(x, y T) T { return x.Mul(y) },
	func(x, y T) T { return x.Sub(y.Mul(0.5)) },
	func(x, y T) T { return tensor.Where(x.Less(y), x, y.Neg()) },
	func(x, y T) T { return x.MatMul(y) },
	func(x, y T) T { return x.MatMul(y.T()).Add(y.Index(0, 0)) },
	func(x, y T) T { return x.Div(y.Square().Sum(0).Add(1)) },
	func(x, y T) T { return x.Sub(y.Abs().Max(1, tensor.KeepDims)) },
	func(x, y T) T { return x.SetSlice(0, 0, 1, 1, y.Index(1, -1)) },
	func(x, y T) T { return x.IndexAdd(0, y.ArgMax(0), y) },
	func(x, y T) T { return tensor.Cat(1, x, y).Narrow(1, 1, x.Dim(1)) },
	func(x, y T) T { return x.LayerNorm(y.Index(0, 0), 1, 0.1) },
	func(x, _ T) T { return x },
	func(x, _ T) T { return x.T() },
	func(x, _ T) T { return x.Flip(0) },
	func(x, _ T) T { return x.T().Reshape(-1).Tanh().Reshape(x.Shape()...) },
	func(x, _ T) T { return x.Contiguous() },
	func(x, _ T) T { return x.Sigmoid() },
	func(x, _ T) T { return x.GELUTanh() },
	func(x, _ T) T { return x.Softmax(-1) },
	func(x, _ T) T { return x.CumSum(0) },
	func(x, _ T) T { return x.Cast(tensor.BFloat16).Square().CastLike(x) },
	func(x, _ T) T { return x.Cast(tensor.Float64).Sin().Greater(0).CastLike(x) },
	func(x, _ T) T { return tensor.FullLike(x, 0.25) },
}

func sameBits(t *rapid.T, got, want T) {
	a, errA := tensor.ToSlice[float32](got)
	b, errB := tensor.ToSlice[float32](want)
	same := func(x, y float32) bool { return x == y || math.IsNaN(float64(x)) && math.IsNaN(float64(y)) }
	if errA != nil || errB != nil || !slices.EqualFunc(a, b, same) {
		t.Fatalf("planned gave\n%v\nand one at a time\n%v", got, want)
	}
}

// Fusion, sharing, reordering, reuse of memory and updates in place change no bits.
func TestRandomGraphsMatchOneOperationAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, rng := rapid.SampledFrom([]int{1, 3, 17, 40}).Draw(t, "size"), tensor.NewRNG(1)
		var variables []*tensor.Variable
		var planned, stepwise []T
		for i := range 3 {
			stepwise = append(stepwise, rng.Normal(n, n).Clone())
			variables = append(variables, tensor.NewState(stepwise[i]))
			planned = append(planned, variables[i].Value())
		}
		some := func() int { return len(planned) - 1 - rapid.IntRange(0, len(planned)-1).Draw(t, "age") }
		for range rapid.IntRange(1, 30).Draw(t, "length") {
			op, i, j := squareOps[rapid.IntRange(0, len(squareOps)-1).Draw(t, "op")], some(), some()
			planned = append(planned, op(planned[i], planned[j]))
			tensor.CheckFinite(true) // which fuses nothing
			result := op(stepwise[i], stepwise[j])
			err := tensor.Eval(result)
			tensor.CheckFinite(false)
			if err != nil && (strings.Contains(err.Error(), "produced Inf") || strings.Contains(err.Error(), "produced NaN")) {
				t.Skip("the graph overflows")
			} else if err != nil {
				t.Fatal(err)
			}
			stepwise = append(stepwise, result)
		}

		sources, shown := []int{some(), some(), some()}[:rapid.IntRange(0, 3).Draw(t, "updates")], []int{some(), some()}
		var assignments []tensor.Assignment
		for i, source := range sources {
			assignments = append(assignments, variables[i].Assign(planned[source]))
		}
		if err := tensor.Commit(assignments, planned[shown[0]], planned[shown[1]]); err != nil {
			t.Fatal(err)
		}
		for _, i := range shown {
			sameBits(t, planned[i], stepwise[i])
		}
		for i, source := range sources {
			sameBits(t, variables[i].Value(), stepwise[source])
		}
	})
}

func TestAChainIsOnePassInOneBuffer(t *testing.T) {
	x := tensor.Arange(1 << 16).Cast(tensor.Float32).Clone()
	report := tensor.Profile(func() { x.Mul(2).Add(1).Tanh().Sub(x).Square().Sum().Clone() })
	if len(report.Ops) != 1 || report.Ops[0].Name != "mul+add+tanh+sub+mul+sum" || report.ArenaBytes != 0 {
		t.Errorf("the profile is\n%v", report)
	}
	square := x.Reshape(256, 256)
	report = tensor.Profile(func() {
		for range 20 {
			square = square.MatMul(square.T()).Tanh()
		}
		square.Clone()
	})
	if most := 2 * 4 * x.Size(); report.ArenaBytes > most {
		t.Errorf("twenty layers took %d bytes, want at most %d", report.ArenaBytes, most)
	}
}
