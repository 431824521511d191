package cuda

import (
	"errors"
	"fmt"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/engine"
	"github.com/scree-ml/scree/internal/plan"
	"github.com/scree-ml/scree/tensor"
)

// unchecked is the device, for the check that its Compile waits for.
type unchecked struct{ *device }

func (u unchecked) Compile(p *plan.Plan) (engine.Program, error) { return u.compile(p) }

// checkTensorCores compares attention and its gradients with their definition.
// Without a GPU the tensor-core instruction can only be imitated, so a mistake in
// how we feed it would pass every test and spoil training silently.
func (d *device) checkTensorCores() error {
	const tolerance = 0.03 // of the largest element; bfloat16 gives under 0.01
	run := func(on backend.Device, precision tensor.DType) *tensor.Tensor {
		rng := tensor.NewRNG(1)
		draw := func() *tensor.Tensor { return rng.Normal(1, 2, 80, 64).Cast(precision).Clone().To(on).RequireGrad() }
		in := []*tensor.Tensor{draw(), draw(), draw()}
		y := tensor.Attention(in[0], in[1], in[2], tensor.AttentionConfig{Causal: true})
		return tensor.Stack(0, append(autograd.Grad(y.Mul(draw()).Sum(), in...), y)...).To(cpu.Default())
	}
	got, want := run(unchecked{d}, tensor.Float32), run(cpu.Default(), tensor.Float64)
	gap, err := tensor.Item[float64](got.Sub(want).Abs().Max().Div(want.Abs().Max()))
	if err == nil && !(gap <= tolerance) {
		err = errors.New("it differs from its definition; use float32 precision, and report this")
	}
	if err != nil {
		return fmt.Errorf("checking bfloat16 attention on %v: %w", d, err)
	}
	return nil
}
