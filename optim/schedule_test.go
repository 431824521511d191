package optim_test

import (
	"math"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func TestSchedulesMatchPyTorch(t *testing.T) {
	golden, _, err := tensor.Load("testdata/goldens.safetensors")
	testutil.Must(t, err)
	losses := testutil.Values[float64](t, golden["losses"])
	observing := func(p *optim.Plateau) optim.Schedule {
		return func(peak float64, step int) float64 {
			defer p.Observe(losses[step-1])
			return p.Rate(peak, step)
		}
	}
	hasty := optim.NewPlateau()
	hasty.Factor, hasty.Patience, hasty.Threshold, hasty.Cooldown, hasty.MinLR = 0.5, 2, 0.02, 3, 0.002
	for name, schedule := range map[string]optim.Schedule{
		"one-cycle-3": optim.OneCycle(3), "one-cycle-37": optim.OneCycle(37), "plateau": observing(optim.NewPlateau()), "plateau-options": observing(hasty),
	} {
		for i, want := range testutil.Values[float64](t, golden[name]) {
			if got := schedule(0.5, i+1); !(math.Abs(got/want-1) < 1e-9) {
				t.Errorf("%s: step %d has the rate %v, want %v", name, i+1, got, want)
			}
		}
	}
}
