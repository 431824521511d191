package tensor_test

import (
	"math"
	"strings"
	"testing"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func TestMisuseNamesTheOperationAndShapes(t *testing.T) {
	x, ints, image := tensor.Zeros(2, 3), tensor.Arange(4), tensor.Zeros(1, 2, 4, 4)
	other, err := cpu.New(cpu.Config{})
	testutil.Must(t, err)
	for want, misuse := range map[string]func(){
		"matmul: [2 3] × [2 3]: inner sizes 3 and 2 differ":         func() { x.MatMul(x) },
		"matmul: [2 3] × []: a scalar":                              func() { x.MatMul(2) },
		"matmul: [1 2 4 4] × [3 4 4]: the batch":                    func() { image.MatMul(tensor.Zeros(3, 4, 4)) },
		"add: [2 3], [4]: the shapes do not broadcast":              func() { x.Add(ints) },
		"add: an operand is nil":                                    func() { x.Add(T(nil)) },
		"mul: an operand must be a tensor":                          func() { x.Mul("2") },
		"sub: [2 3], [2 3]: the operands are on different":          func() { x.To(other).Sub(x.To(cpu.Default())) },
		"greater: [2 3], [4]":                                       func() { x.Greater(ints) },
		"neg: [2 3]: cannot negate":                                 func() { x.Less(0).Neg() },
		"where: [2 3]: the mask must be bool":                       func() { tensor.Where(x, 1, 2) },
		"mask-fill: [4]: cannot be broadcast to [2 3]":              func() { x.MaskFill(ints.Less(1), 0) },
		"cast: [2 3]: dtype(0)":                                     func() { x.Cast(0) },
		"sum: [2 3]: axis 2 is out of range":                        func() { x.Sum(2) },
		"mean: [2 3]: axis 1 is given twice":                        func() { x.Mean(1, -1) },
		"max: [0]: there are no elements":                           func() { tensor.Zeros(0).Max() },
		"argmin: [0]: there are no elements":                        func() { tensor.Zeros(0).ArgMin() },
		"softmax: []: axis -1":                                      func() { tensor.Zeros().Softmax(-1) },
		"top-k: [2 3]: cannot take 4":                               func() { x.TopK(1, 4) },
		"reshape: [2 3]: 6 elements do not fill [4 -1]":             func() { x.Reshape(4, -1) },
		"reshape: [2 3]: shape":                                     func() { x.Reshape(-1, -1) },
		"squeeze: [2 3]: axis 0 has size 2":                         func() { x.Squeeze(0) },
		"permute: [2 3]: [0] does not list":                         func() { x.Permute(0) },
		"broadcast: [2 3]: cannot be broadcast to [3]":              func() { x.Broadcast(3) },
		"slice: [2 3]: the step is zero":                            func() { x.Slice(0, 0, 1, 0) },
		"narrow: [2 3]: 3 elements from index 1":                    func() { x.Narrow(1, 1, 3) },
		"index: [2 3]: 1 elements from index -3":                    func() { x.Index(0, -3) },
		"set-slice: [4]: cannot be broadcast":                       func() { x.SetSlice(0, 0, 1, 1, ints) },
		"split: [2 3]: sizes [1 1] do not add up":                   func() { x.Split(1, 1, 1) },
		"chunk: [2 3]: cannot make 0":                               func() { x.Chunk(0, 0) },
		"cat: [2 3], [3 2]: the shapes":                             func() { tensor.Cat(0, x, x.T()) },
		"stack: [2 3], [4]: the shapes":                             func() { tensor.Stack(0, x, ints) },
		"pad: [2 3]: padding of -1":                                 func() { x.Pad(0, -1, 0, 0) },
		"gather: [2 3], [4]: the index must":                        func() { x.Gather(0, ints) },
		"index-select: [2 3], [2 3]: indices must be":               func() { x.IndexSelect(0, x) },
		"einsum: [2 3], [2 3]: term \"jk\" has size 2":              func() { tensor.Einsum("ij,jk", x, x) },
		"einsum: [2 3]: the result":                                 func() { tensor.Einsum("ij->k", x) },
		"conv2d: [1 2 4 4], [1 3 1 1]: the weight takes 3 channels": func() { image.Conv2d(tensor.Zeros(1, 3, 1, 1), tensor.ConvConfig{}) },
		"max-pool2d: [1 2 4 4]: a window of 5":                      func() { image.MaxPool2d(tensor.PoolConfig{Size: []int{5}}) },
		"attention: [2 3], [3 2], [3 2]: q and k differ":            func() { tensor.Attention(x, x.T(), x.T(), tensor.AttentionConfig{}) },
		"layer-norm: [2 3], [4]: weight":                            func() { x.LayerNorm(ints, 0, 1) },
		"cross-entropy: [2 3], [4]: needs logits":                   func() { x.CrossEntropy(ints, -1) },
		"dropout: [2 3]: probability 2":                             func() { x.Dropout(2, nil) },
		"zeros: shape [-1] has a negative size":                     func() { tensor.Zeros(-1) },
		"from-slice: 1 values do not fill shape [2]":                func() { tensor.FromSlice([]int{1}, 2) },
		"arange: 0 to 1 in steps of 0":                              func() { tensor.ArangeStep(tensor.Float32, 0, 1, 0) },
		"item: [2 3]: needs exactly one":                            func() { _, _ = tensor.Item[int](x) },
		"assign: [2 3], [4]: the new value":                         func() { tensor.NewVariable(x).Assign(ints) },
		"require-grad: [4]: needs a float type":                     func() { ints.RequireGrad() },
	} {
		if err := tensor.Catch(misuse); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAbsurdSizesAreErrors(t *testing.T) {
	big := tensor.Ones(1 << 22)
	for _, c := range []struct {
		x    T
		want string
	}{
		{tensor.Zeros(1<<40, 1<<40).Sum(), "too large"},
		{tensor.Zeros(math.MaxInt).Add(1), "too large"},
		{tensor.Ones(3).Repeat(math.MaxInt).Sum(), "too large"},
		{tensor.Ones(3).Pad(0, math.MaxInt, math.MaxInt, 0), "too large"},
		{tensor.Cat(0, tensor.Zeros(0, math.MaxInt), tensor.Zeros(0, math.MaxInt)).Sum(0), "too large"},
		{tensor.Arange(1 << 44), "out of memory"},
		{big.Unsqueeze(1).Mul(big).CumSum(0).Sum(), "out of memory"},
		{tensor.NewVariable(tensor.Zeros(1<<22, 1<<22)).Value().CumSum(0), "the whole evaluation takes 128 TiB"},
		{tensor.Ones(1<<44).ArgSort(0, tensor.Ascending), "out of memory"},
	} {
		testutil.Fails(t, tensor.Eval(c.x), c.want)
	}
	_, err := tensor.ToSlice[float32](tensor.Zeros(1 << 44))
	testutil.Fails(t, err, "out of memory")
}

func TestCheckFiniteNamesTheFirstCulprit(t *testing.T) {
	tensor.CheckFinite(true)
	defer tensor.CheckFinite(false)
	x := vector(-1, 0, 1)
	testutil.Fails(t, tensor.Eval(x.Mul(2).Sqrt().Add(1).Sum()), "sqrt: produced NaN from inputs of shapes [[3]]")
	testutil.Fails(t, tensor.Eval(x.Abs().Log().Mul(0)), "log: produced Inf")
	testutil.Must(t, tensor.Eval(x.MaskFill(x.Less(0), math.Inf(-1)).Softmax(0)))
}
