package nn_test

import (
	"errors"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func TestCopiesSnapshotsAndAveragesOutliveUpdates(t *testing.T) {
	build := func() nn.Sequential { return nn.Sequential{nn.NewLinear(3, 2), nn.NewBatchNorm(2)} }
	values := func(m nn.Module) T {
		return tensor.FromSlice(testutil.Values[float32](t, tensors(nn.State(m)).joined()))
	}
	model, target, x := build(), build(), tensor.NewRNG(1).Normal(4, 3)
	optimizer := optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 0.1})
	learn := func() {
		for range 3 {
			testutil.Must(t, optimizer.Minimize(model.Forward(x).Exp().Sum()))
		}
	}
	learn()
	before, weight, snapshot := values(model), model[0].(*nn.Linear).Weight, nn.NewSnapshot(model)
	testutil.Must(t, nn.Copy(target, model))
	learn()
	testutil.Close(t, "the copy", values(target), before, 0)
	testutil.Close(t, "the snapshot", tensors(snapshot).joined(), before, 0)

	testutil.Must(t, nn.MoveAverage(target, model, 0.75))
	testutil.Close(t, "an averaged weight", nn.State(target)["0.weight"], snapshot["0.weight"].Mul(0.75).Add(weight.Value().Mul(0.25)), 1e-6)
	testutil.Close(t, "a buffer", nn.State(target)["1.running_mean"], nn.State(model)["1.running_mean"], 0)

	for range 2 {
		testutil.Must(t, nn.LoadFrom(model, snapshot))
		testutil.Close(t, "the restored model", values(model), before, 0)
		learn()
	}
	other := nn.Sequential{nn.NewLinear(3, 2)}
	before = values(other)
	if _, ok := errors.AsType[*nn.MismatchError](nn.Copy(other, model)); !ok {
		t.Error("copied into a module with other variables")
	}
	testutil.Close(t, "a module that did not match", values(other), before, 0)
}
