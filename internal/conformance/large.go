package conformance

import (
	"errors"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/tensor"
)

func droppingAttention(x ...T) T {
	return tensor.Attention(x[0], x[1], x[2], tensor.AttentionConfig{Causal: true, Dropout: 0.3, RNG: tensor.NewRNG(5)})
}

type largeCase struct {
	name   string
	op     op
	shapes [][]int
}

// large are cases that span several tiles and blocks, too big to store. Their
// oracle is the CPU in Float64, which runs definitions and no fused kernels.
var large = []largeCase{
	{"softmax", table["softmax"], [][]int{{5, 2100}}},
	{"log-softmax", table["log-softmax"], [][]int{{5, 2100}}},
	{"gelu", table["gelu-tanh"], [][]int{{3, 7001}}},
	{"layer-norm", table["layer-norm"], [][]int{{70, 301}, {301}, {301}}},
	{"linear", table["linear"], [][]int{{3, 35, 290}, {45, 290}, {45}}},
	{"columns", one(func(x T) T { return x.Sum(0) }), [][]int{{150, 700}}},
	{"rows", one(func(x T) T { return x.Var(-1) }), [][]int{{2, 40000}}},
	{"total", one(func(x T) T { return x.LogSumExp() }), [][]int{{300, 301}}},
	{"attention", table["attention"], [][]int{{2, 2, 50, 24}, {2, 2, 70, 24}, {2, 2, 70, 40}}},
	{"attention-grouped", table["attention-grouped"], [][]int{{1, 4, 101, 64}, {1, 2, 101, 64}, {1, 2, 101, 64}}},
	{"attention-dropout", droppingAttention, [][]int{{2, 2, 67, 20}, {2, 2, 67, 20}, {2, 2, 67, 20}}},
	{"conv", table["conv2d"], [][]int{{3, 20, 21, 19}, {7, 20, 3, 3}}},
	{"conv-filters", table["conv2d-options"], [][]int{{5, 6, 9, 12}, {38, 3, 2, 3}}},
	{"conv-options", table["conv2d-options"], [][]int{{70, 4, 9, 12}, {2, 2, 2, 3}}},
	{"conv-wide-padding", func(x ...T) T { return x[0].Conv2d(x[1], tensor.ConvConfig{Padding: []int{5, 4}, Dilation: []int{4}}) }, [][]int{{1, 2, 3, 2}, {3, 2, 3, 3}}},
	{"max-pool", one(func(x T) T {
		return x.MaxPool2d(tensor.PoolConfig{Size: []int{3}, Stride: []int{1, 2}, Padding: []int{1}})
	}), [][]int{{5, 9, 21, 18}}},
	{"cross-entropy", one(func(x T) T { return x.CrossEntropy(tensor.Arange(9).Mul(300), 600) }), [][]int{{9, 2500}}},
}

// run returns the gradients, and then the result.
func (c largeCase) run(t *testing.T, device backend.Device, d tensor.DType) []T {
	rng := tensor.NewRNG(2)
	var x []T
	for _, shape := range c.shapes {
		x = append(x, rng.Normal(shape...).Clone().To(device).Cast(d).RequireGrad())
	}
	out := c.op(x...)
	results := append(autograd.VJP([]T{out}, []T{rng.Normal(out.Shape()...).Clone()}, x), out)
	testutil.Must(t, tensor.Eval(results...))
	return results
}

func checkLarge(t *testing.T, device backend.Device) {
	for _, c := range large {
		t.Run(c.name, func(t *testing.T) {
			want := c.run(t, cpu.Default(), tensor.Float64)
			for i, got := range c.run(t, device, tensor.Float32) {
				testutil.Close(t, "result or gradient", got, want[i], 1e-5)
			}
		})
	}
}

// randomOps draw every type of Uniform.
var randomOps = []func(r *tensor.RNG) T{
	func(r *tensor.RNG) T { return r.Uniform(3, 700) },
	func(r *tensor.RNG) T { return r.Integers(-5, 1<<31, 100) },
	func(r *tensor.RNG) T { return r.Permutation(50) },
}

func checkRandom(t *testing.T, device backend.Device) {
	for _, draw := range randomOps {
		testutil.Close(t, "random numbers", draw(tensor.NewRNG(3)).To(device), draw(tensor.NewRNG(3)), 0)
	}
}

func checkBadIndices(t *testing.T, device backend.Device) {
	x := tensor.Ones(2, 3).To(device)
	for _, bad := range []int64{-1, 3, 1 << 40} {
		index := tensor.FromSlice([]int64{0, bad})
		for _, y := range []T{x.IndexSelect(1, index), x.IndexAdd(1, index, tensor.Ones(2, 2)), x.CrossEntropy(index, -100)} {
			if fault, ok := errors.AsType[*backend.IndexError](tensor.Eval(y)); !ok || fault.Index != bad {
				t.Errorf("index %d gave %v", bad, fault)
			}
		}
	}
}
