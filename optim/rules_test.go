package optim_test

import (
	"path/filepath"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

var rules = map[string]optim.Rule{
	"sgd":              optim.SGDConfig{LR: 0.1},
	"momentum":         optim.SGDConfig{LR: 0.05, Momentum: 0.9, WeightDecay: 0.1},
	"nesterov":         optim.SGDConfig{LR: 0.05, Momentum: 0.9, Nesterov: true},
	"adam":             optim.AdamConfig{LR: 0.02, Betas: &[2]float64{0.8, 0.9}, Eps: 1e-4, WeightDecay: 0.1},
	"adamw":            optim.AdamWConfig{LR: 0.02, WeightDecay: 0.1},
	"rmsprop":          optim.RMSpropConfig{LR: 0.005},
	"rmsprop-momentum": optim.RMSpropConfig{LR: 0.005, Alpha: 0.9, Eps: 1e-4, WeightDecay: 0.1, Momentum: 0.5},
	"adafactor":        optim.AdafactorConfig{LR: 0.03, WeightDecay: 0.1},
	"lion":             optim.LionConfig{LR: 0.01, WeightDecay: 0.1},
	"muon":             optim.MuonConfig{LR: 0.02, WeightDecay: 0.1},
}

// Halfway, each optimizer is replaced by a new one that loads its state.
func TestRulesMatchPyTorchAcrossASave(t *testing.T) {
	golden, _, err := tensor.Load("testdata/goldens.safetensors")
	testutil.Must(t, err)
	for name, rule := range rules {
		w1, b, w2 := tensor.NewVariable(golden["w1"]), tensor.NewVariable(golden["b"]), tensor.NewVariable(golden["w2"])
		path := filepath.Join(t.TempDir(), "state.safetensors")
		for half := range 2 {
			opt := optim.New(optim.ParamGroup{Params: []*tensor.Variable{w1, b, w2}, Rule: rule})
			if opt.ClipNorm = 1.5; half == 1 {
				testutil.Must(t, opt.Load(path))
			}
			for range 10 {
				testutil.Must(t, opt.Minimize(golden["x"].MatMul(w1).Add(b).Tanh().MatMul(w2).Sub(golden["y"]).Square().Mean()))
			}
			testutil.Must(t, opt.Save(path))
		}
		testutil.Close(t, name, tensor.Cat(0, w1.Value().Flatten(0, -1), b.Value(), w2.Value().Flatten(0, -1)), golden[name], 5e-6)
		testutil.Fails(t, optim.New(optim.ParamGroup{Params: []*tensor.Variable{w1, w2}, Rule: rule}).Load(path), "has state for", "[5]")
	}
}

func TestARuleFusesIntoOnePass(t *testing.T) {
	w := tensor.NewVariable(tensor.Ones(4, 4))
	opt := optim.NewRMSprop([]*tensor.Variable{w}, optim.RMSpropConfig{LR: 0.1, Momentum: 0.5, WeightDecay: 0.1})
	x := tensor.Eye(4).Clone()
	step := func() { testutil.Must(t, opt.Minimize(x.MatMul(w).Sum())) }
	step()
	for _, op := range tensor.Profile(step).Ops {
		// Only the update writes the weight and both its states.
		if op.Calls == 1 && op.Bytes == 3*4*w.Value().Size() {
			return
		}
	}
	t.Errorf("the update is not one step:\n%v", tensor.Profile(step))
}
