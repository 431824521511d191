package optim_test

import (
	"fmt"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

type MLP struct{ Hidden, Out *nn.Linear }

func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Out.Forward(m.Hidden.Forward(x).GELU())
}

// The README's example: an MLP learns exclusive or.
func Example() {
	x := tensor.FromSlice([]float32{0, 0, 0, 1, 1, 0, 1, 1}, 4, 2)
	y := tensor.FromSlice([]int{0, 1, 1, 0})

	model := &MLP{nn.NewLinear(2, 16), nn.NewLinear(16, 2)}
	opt := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 0.02})
	for range 200 {
		loss := nn.CrossEntropy(model.Forward(x), y)
		if err := opt.Minimize(loss); err != nil { // forward, backward and update: one cached plan
			panic(err)
		}
	}
	fmt.Println(model.Forward(x).ArgMax(1))
	// Output: [0 1 1 0]
}

func ExampleRuleFunc() {
	momentum := optim.RuleFunc(func(u *optim.Update) *tensor.Tensor {
		velocity := u.State("velocity").Mul(0.5).Add(u.Grad())
		u.SetState("velocity", velocity)
		return u.Param().Sub(velocity.Mul(u.Rate(0.25)))
	})
	w := tensor.NewVariable(tensor.Scalar(8.0))
	opt := optim.New(optim.ParamGroup{Params: []*tensor.Variable{w}, Rule: momentum})
	for range 3 {
		if err := opt.Minimize(w.Value().Square()); err != nil {
			panic(err)
		}
		fmt.Print(w, " ")
	}
	// Output: 4.0 0.0 -2.0
}

// In Float64 AdamW runs as its definition, and in Float32 as a kernel.
func TestTheAdamWKernelMatchesItsDefinition(t *testing.T) {
	run := func(d tensor.DType) *tensor.Tensor {
		rng := tensor.NewRNG(1)
		w, frozen := tensor.NewVariable(rng.Normal(1001).Cast(d)), tensor.NewState(tensor.Ones())
		opt := optim.NewAdamW([]*tensor.Variable{frozen, w}, optim.AdamWConfig{LR: 0.01, WeightDecay: 0.1, Eps: 1e-3})
		opt.ClipNorm = 5
		for range 20 {
			testutil.Must(t, opt.Minimize(w.Value().Sub(rng.Normal(1001)).Mul(frozen).Square().Sum()))
		}
		return w.Value()
	}
	testutil.Close(t, "weights", run(tensor.Float32), run(tensor.Float64), 1e-6)
}

func TestAccumulationWeighsUnequalBatches(t *testing.T) {
	x := tensor.NewRNG(1).Normal(7, 3).Clone()
	run := func(sizes ...int) *tensor.Tensor {
		w := tensor.NewVariable(tensor.Ones(3))
		opt := optim.New(optim.ParamGroup{Params: []*tensor.Variable{w}, Rule: optim.RuleFunc(func(u *optim.Update) *tensor.Tensor {
			return u.Param().Sub(u.Grad().Mul(0.1))
		})})
		for range 3 {
			for _, part := range x.Split(0, sizes...) {
				testutil.Must(t, opt.Accumulate(part.MatMul(w).Square().Mean(), float64(part.Dim(0))))
			}
			testutil.Must(t, opt.Step())
		}
		return w.Value()
	}
	testutil.Close(t, "weights", run(1, 4, 2), run(7), 1e-6)
}

func TestHalfParametersKeepUpdatesBelowTheirLastPlace(t *testing.T) {
	w := tensor.NewVariable(tensor.Ones(2).Cast(tensor.BFloat16))
	optimizer := optim.NewSGD([]*tensor.Variable{w}, optim.SGDConfig{LR: 1.0 / (1 << 12)}) // a sixteenth of that
	descend := func(steps int) {
		for range steps {
			testutil.Must(t, optimizer.Minimize(w.Value().Sum()))
		}
	}
	descend(64)
	testutil.Close(t, "the weights", w.Value(), tensor.Full(tensor.BFloat16, 1-1.0/64, 2), 0)
	testutil.Must(t, w.Set(tensor.FromSlice([]float32{1 - 1.0/64, 0.75})))
	descend(64)
	testutil.Close(t, "the weights, after one was set", w.Value(), tensor.FromSlice([]float32{1 - 2.0/64, 0.75 - 1.0/64}), 0)
}
