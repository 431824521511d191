package tensor_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func TestPromotion(t *testing.T) {
	of := func(d tensor.DType) T { return tensor.Full(d, 1, 2) }
	for i, c := range []struct {
		x    T
		want tensor.DType
	}{
		{of(tensor.Uint8).Add(of(tensor.Int32)), tensor.Int32},
		{of(tensor.Int64).Mul(of(tensor.Float16)), tensor.Float16},
		{of(tensor.Float16).Add(of(tensor.BFloat16)), tensor.Float32},
		{of(tensor.Float32).Add(tensor.Scalar(1.0)), tensor.Float64},
		{of(tensor.BFloat16).Mul(0.5), tensor.BFloat16},
		{of(tensor.Uint8).Add(1), tensor.Uint8},
		{of(tensor.Uint8).Add(300), tensor.Int64},
		{of(tensor.Bool).Add(1), tensor.Int64},
		{of(tensor.Int32).Add(0.5), tensor.Float32},
		{of(tensor.Int64).Div(2), tensor.Float32},
	} {
		if c.x.DType() != c.want {
			t.Errorf("case %d is %v, want %v", i, c.x.DType(), c.want)
		}
	}
	const odd = 1<<60 + 1 // no float holds it
	if got := testutil.Values[int64](t, of(tensor.Int64).Mul(odd))[0]; got != odd {
		t.Errorf("got %d, want %d", got, odd)
	}
}

func TestLongSumsStayAccurate(t *testing.T) {
	const n = 1 << 22
	tenths, want := tensor.Full(tensor.Float32, 0.1, n).Contiguous().Clone(), n*float64(float32(0.1))
	for name, c := range map[string]struct {
		got  T
		want float64
	}{
		"all":      {tenths.Sum(), want},
		"columns":  {tenths.Reshape(-1, 32).Sum(0).Index(0, 0), want / 32},
		"narrow":   {tenths.Reshape(-1, 2).Sum(0).Index(0, 0), want / 2},
		"cumsum":   {tenths.CumSum(0).Index(0, -1), want},
		"variance": {tenths.Add(tensor.Arange(2).Repeat(n / 2)).Add(1000).Var(), 0.25},
		"half":     {tensor.Full(tensor.BFloat16, 1, 4096).Sum(), 4096},
		"half dot": {tensor.Full(tensor.Float16, 1, 4096).MatMul(tensor.Full(tensor.Float16, 1, 4096)), 4096},
	} {
		testutil.Close(t, name, c.got, tensor.Scalar(c.want), 1e-6)
	}
}

func TestDistributions(t *testing.T) {
	const n = 200_000
	rng := tensor.NewRNG(1)
	for name, c := range map[string]struct {
		x              T
		mean, variance float64
	}{
		"uniform":   {rng.Uniform(n), 0.5, 1.0 / 12},
		"half":      {rng.UniformLike(tensor.Full(tensor.Float16, 0, n)), 0.5, 1.0 / 12},
		"normal":    {rng.Normal(n), 0, 1},
		"bernoulli": {rng.Bernoulli(0.2, n), 0.2, 0.16},
		"integers":  {rng.Integers(-3, 3, n), -0.5, 35.0 / 12},
		"dropout":   {tensor.Ones(n).Dropout(0.25, rng), 1, 1.0 / 3},
		"two draws": {rng.Normal(n).Mul(rng.Normal(n)), 0, 1},
	} {
		x := c.x.Cast(tensor.Float64)
		got := testutil.Values[float64](t, tensor.Stack(0, x.Mean(), x.Var()))
		if math.Abs(got[0]-c.mean) > 4*math.Sqrt(c.variance/n) || math.Abs(got[1]/c.variance-1) > 0.03 {
			t.Errorf("%s has mean and variance %v, want %v and %v", name, got, c.mean, c.variance)
		}
	}
	if order := testutil.Values[int](t, rng.Permutation(50)); slices.IsSorted(order) ||
		!slices.Equal(slices.Sorted(slices.Values(order)), testutil.Values[int](t, tensor.Arange(50))) {
		t.Errorf("%v is not a shuffle", order)
	}
	resumed := new(tensor.RNG)
	resumed.SetState(rng.State())
	testutil.Close(t, "a resumed generator", resumed.Normal(5), rng.Normal(5), 0)
}

func TestGonumRoundTrip(t *testing.T) {
	a := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	var want mat.Dense
	want.Mul(a.T(), a)
	got, err := tensor.FromMatrix(a.T()).MatMul(tensor.FromMatrix(a)).ToMatrix()
	if err != nil || !mat.Equal(got, &want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestPrintingMatchesNumPy(t *testing.T) {
	var printed map[string]string
	testutil.Must(t, textfile.ReadJSON("testdata/printed.json", &printed))
	tensors, _, err := tensor.Load("testdata/printed.safetensors")
	testutil.Must(t, err)
	for name, want := range printed {
		if got := tensors[name].String(); got != want {
			t.Errorf("%s is\n%s\nwant\n%s", name, got, want)
		}
	}
}
