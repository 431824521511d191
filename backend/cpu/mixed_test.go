package cpu_test

import (
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/conformance"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/llama"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func TestMixedPrecision(t *testing.T) {
	for i, device := range cpu.MixedDevices(1) {
		t.Run(device.String(), func(t *testing.T) {
			conformance.RunMixed(t, device)
			if !testing.Short() {
				conformance.RunAlike(t, device, cpu.MixedDevices(7)[i])
			}
		})
	}
}

// decoderStep returns the gradients of a small Llama on a device, and the bytes that its activations took.
func decoderStep(t *testing.T, device backend.Device) (*tensor.Tensor, int) {
	tensor.Seed(1)
	model, err := models.New("llama", models.Config{
		"num_hidden_layers": 4, "hidden_size": 32, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 50,
	}, models.LanguageModel)
	testutil.Must(t, err)
	nn.ToDevice(model, device)
	text := tensor.NewRNG(1).Integers(0, 50, 16, 65).Clone()
	loss := nn.CrossEntropy(model.Head().Forward(model.Forward(models.Inputs{IDs: text.Narrow(1, 0, 64)}).Hidden), text.Narrow(1, 1, 64))
	var weights, flat []*tensor.Tensor
	for _, p := range nn.Params(model) {
		weights = append(weights, p.Value())
	}
	grads := autograd.Grad(loss, weights...)
	cpu.ReleaseMemory()
	testutil.Must(t, tensor.Eval(grads...))
	for _, grad := range grads {
		flat = append(flat, grad.Reshape(-1))
	}
	return tensor.Cat(0, flat...).To(cpu.Default()), cpu.IdleArenaBytes()
}

func TestMixedPrecisionStoresActivationsInHalf(t *testing.T) {
	want, wide := decoderStep(t, cpu.Default())
	for _, device := range cpu.MixedDevices(0) {
		got, narrow := decoderStep(t, device)
		off := testutil.Values[float64](t, got.Sub(want).Square().Sum().Div(want.Square().Sum()).Sqrt())[0]
		if !(off < 1.0/64) || 10*narrow > 7*wide {
			t.Errorf("%v: gradients are off by %v of their norm, and activations take %d bytes against float32's %d", device, off, narrow, wide)
		}
	}
}
