package nn_test

import (
	"fmt"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func TestFreezingAndThawingLosesNoGradient(t *testing.T) {
	for _, evaluated := range []string{"never", "before", "while frozen"} {
		w := tensor.NewVariable(tensor.Scalar(3.0))
		a := w.Value().Square()
		if evaluated == "before" {
			testutil.Must(t, tensor.Eval(a))
		}
		w.SetTrainable(false)
		if evaluated == "while frozen" {
			testutil.Must(t, tensor.Eval(a))
		}
		constant := w.Value().Mul(10)
		w.SetTrainable(true)
		var grad *tensor.Tensor
		err := tensor.Catch(func() { grad = autograd.Grad(a.Add(w).Add(constant), w.Value())[0] })
		if evaluated == "while frozen" {
			testutil.Fails(t, err, "was frozen, so its history is gone")
		} else {
			testutil.Close(t, evaluated, grad, tensor.Scalar(7.0), 0)
		}
	}
}

func TestInferenceKeepsNoHistoryAndThenRestores(t *testing.T) {
	model := nn.Sequential{nn.NewLinear(128, 1), &nn.Dropout{P: 0.5}}
	params := nn.Params(model)
	params[1].SetTrainable(false)
	restore, sum, before := nn.Inference(model), tensor.Zeros(), testutil.HeapInUse()
	for range 300 {
		sum = sum.Add(model.Forward(tensor.FromSlice(make([]float32, 128*128), 128, 128)).Var())
		testutil.Must(t, tensor.Eval(sum))
	}
	if grown := testutil.HeapInUse() - before; grown > 2<<20 {
		t.Errorf("300 batches of 64 KiB hold %d bytes", grown)
	}
	testutil.Close(t, "the variance without dropout", sum.Less(1e-9), tensor.Scalar(true), 0)
	restore()
	if !params[0].Trainable() || params[1].Trainable() || !model[1].(*nn.Dropout).Training() {
		t.Error("the model is not as it was")
	}
}

func TestAFailedEvaluationLeavesBatchNormsUpdateToTheNext(t *testing.T) {
	norm := nn.NewBatchNorm(1)
	y := norm.Forward(tensor.FromSlice([]float32{9, 11}, 2, 1))
	testutil.Fails(t, tensor.Eval(y.IndexSelect(0, tensor.Scalar(5))), "5")
	testutil.Must(t, tensor.Eval(y))
	testutil.Close(t, "the running mean", nn.State(norm)["running_mean"], tensor.Ones(1), 1e-6)
}

func TestCloneKeepsItsError(t *testing.T) {
	w := tensor.NewVariable(tensor.Ones(2))
	clone := w.Value().IndexSelect(0, tensor.Scalar(5)).Clone()
	testutil.Must(t, w.Set(0))
	testutil.Fails(t, tensor.Eval(clone.Add(1)), "index 5")
}

func TestALayerUsedTwiceHasTwoPlacesInACache(t *testing.T) {
	layer := nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: 4, Heads: 2, Causal: true})
	twice := func(x *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
		return layer.Attend(layer.Attend(x, nn.AttentionInputs{Cache: cache}), nn.AttentionInputs{Cache: cache})
	}
	x, cache := tensor.NewRNG(1).Normal(1, 6, 4).Clone(), nn.NewCache(9)
	var parts []*tensor.Tensor
	for _, chunk := range x.Chunk(1, 3) {
		parts = append(parts, twice(chunk, cache))
		testutil.Must(t, cache.Commit(parts[len(parts)-1]))
	}
	testutil.Close(t, "in chunks", tensor.Cat(1, parts...), twice(x, nil), 1e-5)
	testutil.Fails(t, tensor.Catch(func() { twice(twice(parts[0], cache), cache) }), "Commit after each")
}

func TestFieldsThatCannotHoldVariablesAreNotWalked(t *testing.T) {
	model := &struct {
		Out        *nn.Linear
		Vocabulary map[string][]int32
	}{nn.NewLinear(1, 1), make(map[string][]int32)}
	for i := range 10_000 {
		model.Vocabulary[fmt.Sprint(i)] = nil
	}
	if allocations := testing.AllocsPerRun(1, func() { nn.Params(model) }); allocations > 1000 {
		t.Errorf("finding 2 parameters took %v allocations", allocations)
	}
}
