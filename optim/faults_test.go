package optim_test

import (
	"errors"
	"math"
	"path/filepath"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func newScalars() (a, b *tensor.Variable, both []*tensor.Variable) {
	a, b = tensor.NewVariable(tensor.Zeros()), tensor.NewVariable(tensor.Zeros())
	return a, b, []*tensor.Variable{a, b}
}

func near(t *testing.T, what string, v *tensor.Variable, want float32) {
	t.Helper()
	testutil.Close(t, what, v.Value().Add(0), tensor.Scalar(want), 1e-5)
}

func TestAStepThatIsNotFiniteChangesNothing(t *testing.T) {
	for _, clip := range []float64{0, 1} {
		a, b, both := newScalars()
		o := optim.NewAdam(both, optim.AdamConfig{LR: 0.5})
		o.ClipNorm = clip
		for name, loss := range map[string]*tensor.Tensor{"loss": a.Value().Add(b).Add(math.Inf(1)), "gradient": a.Value().Sqrt().Add(b)} {
			if err := o.Minimize(loss); !errors.Is(err, optim.ErrNotFinite) || o.Steps() != 0 {
				t.Errorf("a bad %s gave %v", name, err)
			}
		}
		testutil.Must(t, o.Minimize(a.Value().Sub(b)))
		near(t, "a", a, -0.5) // Adam's first step is its rate
		near(t, "b", b, 0.5)
	}
}

func TestAFailedStepKeepsTheAccumulatedGradients(t *testing.T) {
	a, b, both := newScalars()
	o := optim.NewSGD(both, optim.SGDConfig{LR: 1})
	sum := func() *tensor.Tensor { return a.Value().Add(b) }
	testutil.Must(t, o.Accumulate(sum().Mul(4), 1))
	testutil.Fails(t, o.StepWith(sum().Add(tensor.Ones(1).IndexSelect(0, tensor.Scalar(5))), 1), "5")
	testutil.Fails(t, o.StepWith(sum().Mul(math.NaN()), 1), "not finite")
	testutil.Must(t, o.StepWith(sum().Mul(2), 1))
	near(t, "a", a, -3)

	testutil.Must(t, o.Accumulate(a.Value().Add(3).Sqrt().Add(b), 1)) // a finite loss with an infinite slope
	testutil.Fails(t, o.Step(), "not finite")
	testutil.Must(t, o.Minimize(sum()))
	near(t, "b", b, -4)
}

func TestAThawedParameterCountsItsOwnSteps(t *testing.T) {
	a, b, both := newScalars()
	o, path := optim.NewAdam(both, optim.AdamConfig{LR: 0.5}), filepath.Join(t.TempDir(), "state")
	o.Schedule = func(peak float64, step int) float64 { return peak * float64(step) / 100 }
	b.SetTrainable(false)
	for range 99 {
		testutil.Must(t, o.Minimize(a.Value().Add(b)))
	}
	b.SetTrainable(true)
	for step := range 2 { // with a steady gradient, each step of Adam is its rate
		testutil.Must(t, o.Minimize(a.Value().Add(b)))
		near(t, "b", b, []float32{-0.5, -1.005}[step])
		testutil.Must(t, o.Save(path))
		testutil.Must(t, o.Load(path))
	}
}

func TestStateIsMatchedByPlaceAndShape(t *testing.T) {
	build := func() (*MLP, *optim.Optimizer) {
		m, rule := &MLP{nn.NewLinear(2, 3), nn.NewLinear(3, 1)}, optim.AdamConfig{LR: 0.1}
		return m, optim.New(optim.ParamGroup{Params: nn.Params(m.Hidden), Rule: rule}, optim.ParamGroup{Params: nn.Params(m.Out), Rule: rule})
	}
	m, o := build()
	path := filepath.Join(t.TempDir(), "state")
	m.Out.Bias.SetName("mine")
	testutil.Must(t, o.Minimize(m.Forward(tensor.Ones(1, 2)).Sum()))
	if nn.State(m); m.Out.Weight.Name() != "weight" || m.Out.Bias.Name() != "mine" {
		t.Errorf("reading renamed them to %s and %s", m.Out.Weight.Name(), m.Out.Bias.Name())
	}
	testutil.Must(t, o.Save(path))
	_, fresh := build()
	testutil.Must(t, fresh.Load(path))
	testutil.Fails(t, optim.NewAdam(nn.Params(m.Out), optim.AdamConfig{LR: 1}).Load(path), "[3 2] where this optimizer has weight [1 3]")
}

func TestAForgottenLearningRateIsAnError(t *testing.T) {
	a, b, both := newScalars()
	for _, rule := range []optim.Rule{optim.AdamConfig{}, optim.AdamWConfig{WeightDecay: 0.1}, optim.SGDConfig{}, optim.LionConfig{}} {
		testutil.Fails(t, optim.New(optim.ParamGroup{Params: both, Rule: rule}).Minimize(a.Value().Add(b)), "set LR")
	}
	oneAtRest := optim.New(optim.ParamGroup{Params: both[:1], Rule: optim.SGDConfig{}}, optim.ParamGroup{Params: both[1:], Rule: optim.SGDConfig{LR: 1}})
	testutil.Must(t, oneAtRest.Minimize(a.Value().Add(b)))
}
