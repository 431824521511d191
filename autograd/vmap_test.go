package autograd_test

import (
	"strings"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func mapOver(f func(x T) T, x T) T {
	return autograd.VMap(func(xs ...T) []T { return []T{f(xs[0])} }, x)[0]
}

func TestVMapComposes(t *testing.T) {
	rng := tensor.NewRNG(1)
	a, b := rng.Normal(3, 5).RequireGrad(), rng.Normal(4, 5)
	dots := mapOver(func(x T) T { return mapOver(func(y T) T { return x.MatMul(y) }, b) }, a)
	testutil.Close(t, "with itself", dots, a.MatMul(b.T()), 1e-6)
	testutil.Close(t, "JVP of it", autograd.JVP([]T{dots}, []T{a}, []T{a.Sin()})[0], a.Sin().MatMul(b.T()), 1e-6)
	testutil.Close(t, "of JVP", mapOver(func(v T) T {
		x := a.Index(0, 0)
		return autograd.JVP([]T{x.Sin()}, []T{x}, []T{v})[0]
	}, b), b.Mul(a.Index(0, 0).Cos()), 1e-6)
	testutil.Close(t, "of a constant", mapOver(func(T) T { return b }, a), b.BroadcastLeft(3), 0)
	testutil.Close(t, "of no examples", mapOver(func(x T) T { return b.MatMul(x.Dropout(0.5, rng)) }, tensor.Zeros(0, 5)), tensor.Zeros(0, 4), 0)

	x := b.Index(0, 0)
	testutil.Close(t, "a Jacobian", autograd.Jacobian(func(x T) T { return a.MatMul(x.Sin()) }, x), a.Mul(x.Cos()), 1e-6)
	form := b.T().MatMul(b.Exp())
	hessian := func(x T) T {
		return autograd.Hessian(func(x T) T { return x.MatMul(form).MatMul(x).Add(x.Pow(3).Sum()) }, x)
	}
	testutil.Close(t, "Hessians", mapOver(hessian, a), form.Add(form.T()).Add(tensor.Eye(5).Mul(a.Unsqueeze(1).Mul(6))), 1e-5)
}

func TestVMapKeepsACustomDerivative(t *testing.T) {
	x := tensor.NewRNG(1).Normal(3, 2).RequireGrad()
	y := mapOver(func(x T) T {
		captured := x.Square()
		return autograd.Function{
			Forward:  func(in ...T) T { return in[0].Round() },
			Backward: func(_ []T, _, grad T) []T { return []T{grad.Mul(captured)} },
		}.Apply(x)
	}, x)
	testutil.Close(t, "the gradient", autograd.Grad(y.Sum(), x)[0], x.Square(), 0)
}

func TestVMapDrawsForEachExample(t *testing.T) {
	ones := tensor.Ones(2, 1, 40, 1)
	for name, drop := range map[string]func(x T) T{
		"dropout":    func(x T) T { return x.Dropout(0.5, nil) },
		"recomputed": func(x T) T { return autograd.Recompute(func() T { return x.Dropout(0.5, nil) }) },
		"attention":  func(x T) T { return tensor.Attention(x.Detach(), x.Detach(), x, tensor.AttentionConfig{Dropout: 0.5}) },
	} {
		// Each is linear, so at ones the sum of its result is that of its gradient, if both passes drop alike.
		got := autograd.VMap(func(...T) []T {
			x := ones.Index(0, 0).RequireGrad()
			y := drop(x)
			return []T{y, y.Sum(), autograd.Grad(y.Sum(), x)[0].Sum()}
		}, ones)
		if testutil.Values[bool](t, got[0].Index(0, 0).Equal(got[0].Index(0, 1)).All())[0] {
			t.Errorf("%s: two examples drew the same numbers", name)
		}
		testutil.Close(t, name, got[2], got[1], 1e-6)

		var y T
		jacobian := autograd.Jacobian(func(x T) T { y = drop(x); return y }, ones.Index(0, 0))
		testutil.Close(t, name+", drawn outside", jacobian.Sum(3, 4, 5), y, 1e-6)
	}
}

func TestVMapRefusesWhatHasNoMeaning(t *testing.T) {
	x := tensor.Ones(2, 3, 4)
	for want, f := range map[string]func(){
		"first axes": func() { autograd.VMap(func(xs ...T) []T { return xs }, x, x.Index(0, 0)) },
		"batch norm": func() { mapOver(nn.NewBatchNorm(4).Forward, x) },
	} {
		if err := tensor.Catch(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
	mapOver(func(x T) T {
		if err := tensor.Eval(x.Sum()); err == nil || !strings.Contains(err.Error(), "VMap") {
			t.Errorf("evaluating inside gave %v", err)
		}
		return x
	}, x)
}
