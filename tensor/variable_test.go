package tensor_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func vector(values ...float32) T { return tensor.FromSlice(values) }

func TestAnUpdateNeverChangesATensor(t *testing.T) {
	v := tensor.NewVariable(vector(1, 2))
	v.SetName("weight")
	double := func() { testutil.Must(t, v.Set(v.Value().Mul(2))) }

	pending := v.Value().Add(1)
	double()
	testutil.Fails(t, tensor.Eval(pending), "weight has been updated")

	cloned := v.Value().Clone()
	double()
	read := v.Value()
	testutil.Values[float32](t, read)
	double()
	view, follower := v.Value().Flip(), tensor.NewVariable(v.Value().Neg())
	testutil.Must(t, tensor.Eval(view))
	double()
	for want, got := range map[string]T{"[2. 4.]": cloned, "[4. 8.]": read, "[16.  8.]": view, "[ -8. -16.]": follower.Value(), "[16. 32.]": v.Value()} {
		if got.String() != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAFailedCommitChangesNothing(t *testing.T) {
	a, b := tensor.NewState(vector(1, 2)), tensor.NewState(vector(3, 4))
	err := tensor.Commit([]tensor.Assignment{
		a.Assign(a.Value().Mul(2)),
		b.Assign(b.Value().IndexAdd(0, tensor.FromSlice([]int{0, 2}), vector(1, 1))),
	})
	if _, ok := errors.AsType[*backend.IndexError](err); !ok || a.String() != "[1. 2.]" || b.String() != "[3. 4.]" {
		t.Errorf("got %v, and the variables are %v and %v", err, a, b)
	}
}

func TestLongLoopsRunInConstantMemory(t *testing.T) {
	w := tensor.NewVariable(vector(1, 2))
	state := vector(1, 2)
	for name, c := range map[string]struct {
		steps int
		step  func()
	}{
		"state that is evaluated": {1_000_000, func() { state = state.Mul(0.5).Add(1).Clone() }},
		"state that is only summarized": {50_000, func() {
			state = state.Mul(0.5).Add(1)
			state.Sum().Clone()
		}},
		"updates with a running mean": {50_000, func() {
			loss := w.Value().Sub(3).Square().Sum()
			state = state.Mul(0.9).Add(loss)
			step := w.Assign(w.Value().Sub(autograd.Grad(loss, w.Value())[0].Mul(0.1)))
			testutil.Must(t, tensor.Commit([]tensor.Assignment{step}, state))
		}},
		"functional descent": {50_000, func() {
			loss, grads := autograd.ValueAndGrad(func(x ...T) T { return x[0].Square().Sum() }, state)
			state = state.Sub(grads[0].Mul(0.1))
			loss.Clone()
		}},
		"detached recurrence": {50_000, func() {
			state = state.Detach().Mul(w).Tanh()
			state.Sum().Clone()
		}},
	} {
		if testing.Short() {
			c.steps = 20_000
		}
		state = vector(1, 2)
		var before int
		for i := range c.steps {
			if c.step(); i == 100 {
				before = testutil.HeapInUse()
			}
		}
		if growth := testutil.HeapInUse() - before; growth > 200<<10 {
			t.Errorf("%s: the heap grew by %d bytes", name, growth)
		}
	}
}

func TestGoroutinesShareWeights(t *testing.T) {
	rng := tensor.NewRNG(1)
	w, shared := tensor.NewVariable(rng.Normal(96, 96)), rng.Normal(40, 96).Tanh()
	compute := func(i int) T {
		y := shared.Add(i).MatMul(w).Softmax(-1).Square().Sum()
		return tensor.Cat(0, y.Reshape(1), autograd.Grad(y, w.Value())[0].Index(0, i), shared.MatMul(w).Index(0, i))
	}
	var group sync.WaitGroup
	results := make([]T, 8)
	for i := range results {
		group.Go(func() {
			for range 20 {
				results[i] = compute(i).Clone()
			}
		})
	}
	group.Wait()
	for i, got := range results {
		testutil.Close(t, "result", got, compute(i), 0)
	}
}
