package cpu_test

import (
	"math"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func TestInt16RoundsEveryKindOfProductALittle(t *testing.T) {
	convolve := func(config tensor.ConvConfig) func(x, w *tensor.Tensor) *tensor.Tensor {
		return func(x, w *tensor.Tensor) *tensor.Tensor { return x.Conv2d(w, config) }
	}
	for name, c := range map[string]struct {
		f    func(x, w *tensor.Tensor) *tensor.Tensor
		x, w []int
	}{
		"linear": {func(x, w *tensor.Tensor) *tensor.Tensor { return x.MatMul(w.T()).Add(w.Index(1, 0)).GELUTanh() }, []int{130, 300}, []int{70, 300}},
		"head": {func(x, w *tensor.Tensor) *tensor.Tensor {
			return x.Mul(0.1).LinearCrossEntropy(w, nil, tensor.Arange(90), nn.Ignore)
		}, []int{90, 64}, []int{700, 64}},
		"attention": {func(x, w *tensor.Tensor) *tensor.Tensor {
			return tensor.Attention(x, w.Narrow(-1, 0, 72), w.Narrow(-1, 72, 64), tensor.AttentionConfig{})
		}, []int{1, 2, 301, 72}, []int{1, 1, 803, 136}},
		"packed attention": {func(x, w *tensor.Tensor) *tensor.Tensor {
			segments := tensor.Arange(330).Less(290).Cast(tensor.Int64).Reshape(1, -1) // a long one, and a short one
			return tensor.Attention(x, w, x, tensor.AttentionConfig{Segments: segments, Dropout: 0.1, RNG: tensor.NewRNG(2)})
		}, []int{1, 1, 330, 64}, []int{1, 1, 330, 64}},
		"Winograd":  {convolve(tensor.ConvConfig{Padding: []int{1}}), []int{2, 64, 24, 24}, []int{70, 64, 3, 3}},
		"strided":   {convolve(tensor.ConvConfig{Stride: []int{2}}), []int{2, 32, 21, 21}, []int{64, 32, 3, 3}},
		"pointwise": {convolve(tensor.ConvConfig{}), []int{2, 64, 9, 9}, []int{80, 64, 1, 1}},
	} {
		results := func(config cpu.Config) []*tensor.Tensor {
			device, err := cpu.New(config)
			testutil.Must(t, err)
			rng := tensor.NewRNG(1)
			x, w := rng.Normal(c.x...).Clone().To(device).RequireGrad(), rng.Normal(c.w...).Clone().To(device).RequireGrad()
			y := c.f(x, w)
			all := append(autograd.Grad(y.Square().Sum(), x, w), y)
			for i := range all {
				all[i] = tensor.FromSlice(testutil.Values[float32](t, all[i]))
			}
			return all
		}
		exact, threaded := results(cpu.Config{}), results(cpu.Config{Int16: true, Threads: 5})
		for i, got := range results(cpu.Config{Int16: true, Threads: 1}) {
			testutil.Close(t, name+" on five threads", threaded[i], got, 0)
			miss := testutil.Values[float64](t, got.Sub(exact[i]).Square().Sum().Div(exact[i].Square().Sum()).Sqrt())[0]
			if miss > 1e-3 || miss < 1e-5 && got.Size() > 1 {
				t.Errorf("%s: result %d is %g from float32's", name, i, miss)
			}
		}
	}
}

func TestAnInt16RowDependsOnNoOther(t *testing.T) {
	device, err := cpu.New(cpu.Config{Int16: true})
	testutil.Must(t, err)
	rng := tensor.NewRNG(1)
	x, w := rng.Normal(400, 300).Mul(rng.Normal(400, 1).Exp()).To(device).Clone(), rng.Normal(300, 100).To(device).Clone()
	for range 3 { // the weight comes to be kept packed
		testutil.Close(t, "two rows", x.Narrow(0, 7, 2).MatMul(w), x.MatMul(w).Narrow(0, 7, 2), 0)
	}
}

func TestInt16AttentionDependsOnNothingThatIsHidden(t *testing.T) {
	const own, others = 300, 280
	device, err := cpu.New(cpu.Config{Int16: true})
	testutil.Must(t, err)
	rng, isOwn := tensor.NewRNG(1), tensor.Arange(own+others).Less(own)
	x := rng.Normal(1, 2, own, 64)
	for name, c := range map[string]struct {
		config  tensor.AttentionConfig
		queries int // that see none of the others
	}{
		"segments": {tensor.AttentionConfig{Segments: isOwn.Cast(tensor.Int64).Reshape(1, -1)}, own},
		"causal":   {tensor.AttentionConfig{Causal: true}, own},
		"window":   {tensor.AttentionConfig{Window: 20}, own - 20},
		"mask":     {tensor.AttentionConfig{Mask: isOwn}, own},
		"bias":     {tensor.AttentionConfig{Mask: tensor.Where(isOwn, 0.0, math.Inf(-1))}, own},
	} {
		beside := func(size float64) *tensor.Tensor {
			all := tensor.Cat(2, x, rng.Normal(1, 2, others, 64).Mul(size)).To(device)
			return tensor.Attention(all, all, all, c.config).Narrow(2, 0, c.queries)
		}
		testutil.Close(t, name, beside(1000), beside(1), 0)
	}
}
