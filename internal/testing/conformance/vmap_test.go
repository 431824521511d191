package conformance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

// VMap rewrites the graph before any device sees it, so one device serves. It maps all the inputs, and each
// alone, and is checked for the result, for the gradients taken inside it, and for those taken of it.
func TestVMapEqualsALoopOnEveryRow(t *testing.T) {
	for _, g := range loadGoldens(t) {
		t.Run(g.name, func(t *testing.T) {
			inputs, _ := g.present(t, cpu.Default(), form{tensor.Float64, false})
			for i := 0; i < len(inputs) && len(inputs) > 1; i++ {
				g.checkMapped(t, inputs, func(j int) bool { return j == i })
			}
			if len(inputs) > 0 {
				g.checkMapped(t, inputs, func(int) bool { return true })
			}
		})
	}
}

func (g golden) checkMapped(t *testing.T, inputs []T, isMapped func(i int) bool) {
	t.Helper()
	var mapped []int
	var batches, wrt []T
	for i, x := range inputs {
		if isMapped(i) {
			x = tensor.Stack(0, x, another(x))
			mapped, batches = append(mapped, i), append(batches, x)
		}
		if g.grads[i] != nil {
			wrt = append(wrt, x)
		}
	}
	f := func(xs ...T) []T {
		args, watched := slices.Clone(inputs), []T(nil)
		for j, i := range mapped {
			args[i] = xs[j]
		}
		for i := range args {
			if g.grads[i] != nil {
				args[i] = args[i].RequireGrad()
				watched = append(watched, args[i])
			}
		}
		out := []T{g.op(args...)}
		if g.cotangent == nil {
			return out
		}
		return append(out, autograd.VJP(out, []T{g.cotangent}, watched)...)
	}
	got, want := autograd.VMap(f, batches...), loop(f, batches)
	if g.cotangent != nil {
		u := []T{tensor.Stack(0, g.cotangent, another(g.cotangent))}
		got, want = append(got, autograd.VJP(got[:1], u, wrt)...), append(want, autograd.VJP(want[:1], u, wrt)...)
	}
	testutil.Must(t, tensor.Eval(slices.Concat(got, want)...))
	for i := range want {
		testutil.Close(t, fmt.Sprintf("VMap over inputs %v, result %d", mapped, i), got[i], want[i], 1e-10)
	}
}

// another returns a second example that is as valid as x.
func another(x T) T {
	if x.DType().IsFloat() {
		return x.Flip().Mul(0.75)
	}
	return x.Flip()
}

func loop(f func(xs ...T) []T, batches []T) []T {
	example := func(n int) (xs []T) {
		for _, batch := range batches {
			xs = append(xs, batch.Index(0, n))
		}
		return xs
	}
	results, second := f(example(0)...), f(example(1)...)
	for i := range results {
		results[i] = tensor.Stack(0, results[i], second[i])
	}
	return results
}
