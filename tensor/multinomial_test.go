package tensor_test

import (
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func TestMultinomialDrawsByWeight(t *testing.T) {
	const draws = 40_000
	rng, weights := tensor.NewRNG(1), tensor.FromSlice([]float32{0, 2, 0, 3, 5, 0})
	shares := func(drawn *tensor.Tensor) *tensor.Tensor { return drawn.OneHot(6).Mean(0) }
	testutil.Close(t, "with replacement", shares(rng.Multinomial(weights, draws, true)), weights.Div(10), 0.02)
	pairs := rng.Multinomial(weights.BroadcastLeft(draws), 2, false)
	testutil.Close(t, "the first of two", shares(pairs.Index(1, 0)), weights.Div(10), 0.02)
	second := tensor.FromSlice([]float32{0, 0.3*2/7 + 0.5*2/5, 0, 0.2*3/8 + 0.5*3/5, 0.2*5/8 + 0.3*5/7, 0})
	testutil.Close(t, "the second of two", shares(pairs.Index(1, 1)), second, 0.02)

	for name, drawn := range map[string]*tensor.Tensor{
		"negative": rng.Multinomial(weights.Sub(1), 1, true), "zeros": rng.Multinomial(weights.Mul(0), 1, true),
		"NaN": rng.Multinomial(weights.Div(weights), 1, true), "too few": rng.Multinomial(weights, 4, false),
	} {
		if err := tensor.Eval(drawn); err == nil || !strings.Contains(err.Error(), "multinomial") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestConvolutionsNameTheLikelyMistake(t *testing.T) {
	for want, shape := range map[string][]int{
		"Permute(0, 3, 1, 2)": {2, 8, 8, 3}, "takes 3 channels, but the input has 1": {2, 1, 8, 8}, "add a batch axis": {3, 8, 8},
	} {
		err := tensor.Catch(func() { tensor.Zeros(shape...).Conv2d(tensor.Zeros(4, 3, 3, 3), tensor.ConvConfig{}) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want a mention of %q", shape, err, want)
		}
	}
}
