package cpu_test

import (
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

func headGradients(hidden, weight, targets *tensor.Tensor) []*tensor.Tensor {
	hidden, weight = hidden.RequireGrad(), weight.RequireGrad()
	loss := hidden.LinearCrossEntropy(weight, nil, targets, -100)
	return append(autograd.VJP([]*tensor.Tensor{loss}, []*tensor.Tensor{tensor.OnesLike(loss)}, []*tensor.Tensor{hidden, weight}), loss)
}

func TestTheHeadsMemoryDoesNotGrowWithItsRows(t *testing.T) {
	arena := func(rows int) int {
		results := headGradients(tensor.Zeros(rows, 64), tensor.Zeros(128256, 64), tensor.Arange(rows))
		return plan.Build(plan.Capture(graph.Recast[graph.Node](results), nil), cpu.Default().(plan.Target)).ArenaBytes
	}
	if growth := arena(4096) - arena(512); growth > 8<<20 {
		t.Errorf("the arena grows by %d bytes", growth)
	}
}

// So many classes and rows take two tiles.
func TestTilesOfTheHeadAddUp(t *testing.T) {
	rng := tensor.NewRNG(1)
	hidden, weight, targets := rng.Normal(300, 3).Clone(), rng.Normal(140_000, 3).Clone(), tensor.Arange(300).Mul(400)
	whole := headGradients(hidden, weight, targets)
	first, second := headGradients(hidden.Narrow(0, 0, 150), weight, targets.Narrow(0, 0, 150)), headGradients(hidden.Narrow(0, 150, 150), weight, targets.Narrow(0, 150, 150))
	testutil.Close(t, "the hidden gradient", whole[0].Mul(2), tensor.Cat(0, first[0], second[0]), 1e-5)
	testutil.Close(t, "the weight's gradient", whole[1].Mul(2), first[1].Add(second[1]), 1e-5)
	testutil.Close(t, "the loss", whole[2].Mul(2), first[2].Add(second[2]), 1e-5)
}
