package cpu_test

import (
	"math"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

// Values of NaN would spoil the result even with a weight of 0, if they were read.
func TestAttentionSkipsMaskedTiles(t *testing.T) {
	const length, hidden = 192, 64
	q, seen := tensor.Ones(48, 4), tensor.Arange(length).GreaterEqual(hidden)
	v := tensor.Ones(length, 4).SetSlice(0, 0, hidden, 1, math.NaN())
	for name, config := range map[string]tensor.AttentionConfig{
		"mask": {Mask: seen}, "bias": {Mask: tensor.Where(seen, 0.0, math.Inf(-1))}, "window": {Causal: true, Offset: 144, Window: 50},
	} {
		testutil.Close(t, name, tensor.Attention(q, tensor.Ones(length, 4), v, config), q, 1e-6)
	}
}

func TestQueriesThatSeeNoKeyGiveZerosWhateverTheArenaHeld(t *testing.T) {
	x := tensor.Ones(1, 1, 60, 4).Clone()
	testutil.Must(t, tensor.Eval(tensor.FromSlice([]float32{float32(math.NaN())}).Repeat(1<<16).CumSum(0).Sum()))
	y := tensor.Attention(x, x, x, tensor.AttentionConfig{Mask: tensor.FromSlice(make([]bool, 60))})
	testutil.Close(t, "the sum", y.Sum(), tensor.Zeros(), 0)
}
