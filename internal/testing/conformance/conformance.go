package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

// tolerances are relative to the size of each expected element plus, since sums
// cancel, to that of the typical one. The half types get a few of their last places.
var tolerances = map[tensor.DType]float64{
	tensor.Float64: 1e-12, tensor.Float32: 3e-6, tensor.Float16: 4.0 / (1 << 10), tensor.BFloat16: 4.0 / (1 << 7),
}

// Run checks the device against the whole table.
func Run(t *testing.T, device backend.Device) {
	for _, g := range loadGoldens(t) {
		t.Run(g.name, func(t *testing.T) {
			for _, f := range []form{
				{tensor.Float32, false}, {tensor.Float32, true}, {tensor.Float64, true}, {tensor.Float16, false}, {tensor.BFloat16, true},
			} {
				g.checkAgainstPyTorch(t, device, f)
			}
			if g.cotangent != nil && g.out.Size() > 0 && !strings.HasSuffix(g.name, "/none") { // a mean of nothing has none
				g.checkDerivatives(t, device)
			}
		})
	}
	t.Run("random", func(t *testing.T) { checkRandom(t, device) })
	t.Run("large", func(t *testing.T) { checkLarge(t, device) })
	t.Run("graphs", func(t *testing.T) { checkRandomGraphs(t, device, 1e-5) })
	t.Run("bad-index", func(t *testing.T) { checkBadIndices(t, device) })
}

func (g golden) checkAgainstPyTorch(t *testing.T, device backend.Device, f form) {
	t.Helper()
	if f.dtype.Size() == 2 && (strings.HasSuffix(g.name, "/special") || strings.HasSuffix(g.name, "/kink") || strings.HasPrefix(g.name, "cast-")) {
		return // their results overflow a half type, or need its rounding twice
	}
	inputs, wrt := g.present(t, device, f)
	out, wantType := g.op(inputs...).To(device), g.out.DType()
	if wantType == tensor.Float64 {
		wantType = f.dtype
	}
	if out.DType() != wantType {
		t.Fatalf("%v: the result is %v, want %v", f, out.DType(), wantType)
	}
	if g.cotangent == nil {
		testutil.Close(t, fmt.Sprint(f, " result"), out, g.out, tolerances[wantType])
		return
	}
	grads := autograd.VJP([]T{out}, []T{g.cotangent}, wrt)
	if err := tensor.Eval(append(slices.Clone(grads), out)...); err != nil {
		t.Fatal(err)
	}
	testutil.Close(t, fmt.Sprint(f, " result"), out, g.out, tolerances[wantType])
	for i, want := range slices.DeleteFunc(slices.Clone(g.grads), func(grad T) bool { return grad == nil }) {
		if grads[i].DType() != f.dtype {
			t.Errorf("%v: gradient %d is %v", f, i, grads[i].DType())
		}
		testutil.Close(t, fmt.Sprint(f, " gradient ", i), grads[i], want, tolerances[f.dtype])
	}
}

func inner(a, b []T) T {
	sum := tensor.Scalar(0.0)
	for i := range a {
		sum = sum.Add(a[i].Mul(b[i]).Sum())
	}
	return sum
}

// checkDerivatives checks, in Float64, that <u, Jv> = <Jᵀu, v>, and first and
// second derivatives along v against central differences.
func (g golden) checkDerivatives(t *testing.T, device backend.Device) {
	t.Helper()
	rng, u := tensor.NewRNG(1), []T{g.cotangent.Cast(tensor.Float64)}
	inputs, wrt := g.present(t, device, form{tensor.Float64, false})
	var v []T
	for _, x := range wrt {
		v = append(v, rng.NormalLike(x).Clone())
	}
	// at returns the result, and the gradient of <u, result³>, which is never linear.
	at := func(distance float64) (out T, grads, moved []T) {
		args := slices.Clone(inputs)
		for i, x := range wrt {
			moved = append(moved, x.Detach().Add(v[i].Mul(distance)).RequireGrad())
			args[slices.Index(inputs, x)] = moved[i]
		}
		out = g.op(args...)
		return out, autograd.VJP([]T{out.Pow(3)}, u, moved), moved
	}

	out, grads, x := at(0)
	jv := autograd.JVP([]T{out}, x, v)
	testutil.Close(t, "<u, Jv>", inner(u, jv), inner(autograd.VJP([]T{out}, u, x), v), 1e-10)
	if strings.HasSuffix(g.name, "/kink") || g.name == "detach" {
		return // differences do not give these derivatives
	}

	const h, tolerance = 1e-6, 1e-6
	outAhead, gradsAhead, _ := at(h)
	outBehind, gradsBehind, _ := at(-h)
	testutil.Close(t, "JVP", jv[0], outAhead.Sub(outBehind).Div(2*h), tolerance)
	forwardOverReverse, reverseOverReverse := autograd.JVP(grads, x, v), autograd.VJP(grads, v, x)
	reverseOverForward := autograd.VJP(autograd.JVP([]T{out.Pow(3)}, x, v), u, x)
	for i := range x {
		want := gradsAhead[i].Sub(gradsBehind[i]).Div(2 * h).Clone()
		testutil.Close(t, "JVP of VJP", forwardOverReverse[i], want, tolerance)
		testutil.Close(t, "VJP of VJP", reverseOverReverse[i], want, tolerance)
		testutil.Close(t, "VJP of JVP", reverseOverForward[i], want, tolerance)
	}
}
