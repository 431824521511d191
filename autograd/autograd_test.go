package autograd_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

type T = *tensor.Tensor

func graphSize(x T) int {
	return len(graph.Walk([]*graph.Node{(*graph.Node)(x)}, (*graph.Node).Inputs))
}

func TestCostIsLinearInTheGraph(t *testing.T) {
	for name, c := range map[string]struct {
		length int
		link   func(T) T
		want   float64
	}{
		"diamonds": {100, func(x T) T { return x.Mul(0.5).Add(x.Mul(1.5)) }, math.Pow(2, 100)},
		"chain":    {100_000, func(x T) T { return x.Mul(1.0001) }, math.Pow(1.0001, 100_000)},
	} {
		x := tensor.Scalar(1.0).RequireGrad()
		y := x
		for range c.length {
			y = c.link(y)
		}
		for _, derivative := range []T{autograd.Grad(y, x)[0], autograd.JVP([]T{y}, []T{x}, []T{tensor.Ones()})[0]} {
			if size := graphSize(derivative); size > 2*graphSize(y) {
				t.Errorf("%s: the derivative has %d nodes", name, size)
			}
			testutil.Close(t, name, derivative, tensor.Scalar(c.want), 1e-10)
		}
	}
}

func TestLookingChangesNoGradient(t *testing.T) {
	gradient := func(look func(T) T) T {
		rng := tensor.NewRNG(1)
		w, x := tensor.NewVariable(rng.Normal(8, 8)), rng.Normal(2, 5, 8)
		h := look(look(x.MatMul(look(w.Value()))).Add(w.Value().Index(0, 0)).LayerNorm(1, 0, 1e-5).Dropout(0.2, rng))
		h = look(tensor.Attention(h, h, look(h.GELUTanh()), tensor.AttentionConfig{Causal: true}))
		loss := look(h.CrossEntropy(rng.Integers(0, 8, 2, 5), -1).Mean())
		return autograd.Grad(loss, w.Value())[0]
	}
	printing := func(x T) T {
		for range 3 {
			_ = x.Sum().String()
		}
		_ = x.String()
		return x
	}
	testutil.Close(t, "gradient", gradient(printing), gradient(func(x T) T { return x }), 0)
}

func TestNoGradientIsLostSilently(t *testing.T) {
	used, idle, frozen := tensor.NewVariable(tensor.Ones(2)), tensor.NewVariable(tensor.Ones(2)), tensor.NewState(tensor.Ones(2))
	idle.SetName("idle")
	frozen.SetName("frozen")
	loss := used.Value().Mul(frozen).Add(idle.Value().Detach()).Sum()
	_, err := autograd.ParamGrads(loss, []*tensor.Variable{used, idle, frozen})
	if unreached, ok := errors.AsType[*autograd.UnreachedError](err); !ok || !slices.Equal(unreached.Names, []string{"idle"}) {
		t.Errorf("got %v", err)
	}
	plain := tensor.Ones(2)
	for want, misuse := range map[string]func(){
		"does not depend on the current value of idle": func() { autograd.Grad(loss, idle.Value()) },
		"frozen is frozen":                         func() { autograd.Grad(loss, frozen.Value()) },
		"call RequireGrad":                         func() { autograd.Grad(plain.Sum(), plain) },
		"grad: [2]: needs one element":             func() { autograd.Grad(used.Value(), used.Value()) },
		"vjp: [], [2]: a tensor and its direction": func() { autograd.VJP([]T{loss}, []T{plain}, nil) },
	} {
		testutil.Fails(t, tensor.Catch(misuse), want)
	}
	testutil.Must(t, used.Set(2))
	_, err = autograd.ParamGrads(loss, []*tensor.Variable{used})
	testutil.Fails(t, err, "build the loss anew after each update")
}

func TestNestedCallsDoNotConfuseTheirVariables(t *testing.T) {
	// d/dx [x · d/dy (x·y²) at y = x] = d/dx 2x³
	_, grads := autograd.ValueAndGrad(func(x ...T) T {
		_, inner := autograd.ValueAndGrad(func(y ...T) T { return x[0].Mul(y[0].Square()) }, x[0])
		return x[0].Mul(inner[0].Clone())
	}, tensor.Scalar(3.0))
	testutil.Close(t, "gradient", grads[0], tensor.Scalar(54.0), 1e-15)
}

func TestACustomFunctionKeepsWhatItCaptures(t *testing.T) {
	w, x := tensor.NewVariable(tensor.Scalar(2.0)), tensor.Scalar(3.0).RequireGrad()
	reversed := autograd.Function{
		Forward:  func(in ...T) T { return in[0].Mul(w) },
		Backward: func(_ []T, _, grad T) []T { return []T{grad.Neg()} },
	}
	got := tensor.Stack(0, autograd.Grad(reversed.Apply(x), x, w.Value())...)
	testutil.Close(t, "gradients", got, tensor.FromSlice([]float64{-1, 3}), 0)
}

func TestRecomputeSavesMemoryAndChangesNothing(t *testing.T) {
	run := func(wrap func(func() T) T) (T, int) {
		rng := tensor.NewRNG(1)
		w, x := tensor.NewVariable(rng.Normal(16, 16).Div(4).Clone()), rng.Normal(512, 16).Clone()
		for range 8 {
			in := x
			x = wrap(func() T {
				for range 8 {
					in = in.MatMul(w).Tanh().Dropout(0.1, rng)
				}
				return in
			})
		}
		grad := autograd.Grad(x.Sum(), w.Value())[0]
		return grad, tensor.Profile(func() { grad.Clone() }).ArenaBytes
	}
	want, stored := run(func(f func() T) T { return f() })
	got, recomputed := run(autograd.Recompute)
	if testutil.Close(t, "gradient", got, want, 1e-6); recomputed > stored/3 {
		t.Errorf("recomputing took %d bytes, and storing %d", recomputed, stored)
	}
}
