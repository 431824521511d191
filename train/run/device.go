package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

func isGPU(device backend.Device) bool { return strings.HasPrefix(device.String(), "cuda") }

// provenDevice returns the CPU, and says why, unless a small training step on a GPU agrees with the CPU's.
func provenDevice(ctx context.Context, device backend.Device, precision string, model *pretrained.Model) (backend.Device, error) {
	if !isGPU(device) {
		return device, nil
	}
	headWidth := 64
	if model != nil {
		headWidth = cmp.Or(model.Info().HeadWidth, headWidth)
	}
	return prove(ctx, device, precision, headWidth)
}

func prove(ctx context.Context, device backend.Device, precision string, headWidth int) (backend.Device, error) {
	tolerance := map[bool]float64{true: 1e-3, false: 5e-2}[precision == "f32"]
	got, err := smallStep(device, headWidth)
	want, cpuErr := smallStep(cpu.Default(), headWidth)
	err = cmp.Or(err, cpuErr)
	for i := 0; i < len(want) && err == nil; i++ {
		if miss := floats.Distance(got[i], want[i], 2) / floats.Norm(want[i], 2); !(miss <= tolerance) {
			err = fmt.Errorf("a result differs from the CPU's by %.2g of its size", miss)
		}
	}
	if err != nil {
		progress.Notef(ctx, "using the CPU, because a small step failed on %v: %v", device, err)
		return openCPU(ctx, precision)
	}
	progress.Notef(ctx, "using %v", device)
	return device, nil
}

// smallStep trains attention and a head on two packed examples. It returns the loss, the gradients, and the loss after the update.
func smallStep(device backend.Device, headWidth int) (results [][]float64, err error) {
	const heads, tokens, classes = 2, 24, 32
	width, random := heads*headWidth, tensor.NewRNG(1)
	param := func(rows int) *tensor.Variable {
		return tensor.NewVariable(random.Normal(rows, width).Div(math.Sqrt(float64(width))).To(device))
	}
	params, x := []*tensor.Variable{param(3 * width), param(classes)}, random.Normal(1, tokens, width).To(device)
	targets, segments := random.Integers(0, classes, tokens).To(device), tensor.Arange(tokens).Greater(9).Cast(tensor.Int32).Reshape(1, tokens).To(device)
	forward := func() *tensor.Tensor {
		qkv := x.MatMul(params[0].Value().T()).Reshape(1, tokens, 3, heads, headWidth).Permute(2, 0, 3, 1, 4)
		mixed := tensor.Attention(qkv.Index(0, 0), qkv.Index(0, 1), qkv.Index(0, 2), tensor.AttentionConfig{Causal: true, Segments: segments})
		return nn.CrossEntropy(mixed.Transpose(1, 2).Reshape(tokens, width).MatMul(params[1].Value().T()), targets)
	}
	loss := forward()
	outputs, err := autograd.ParamGrads(loss, params)
	if err == nil {
		err = optim.NewAdamW(params, optim.AdamWConfig{LR: 1e-3}).Minimize(loss, outputs...)
	}
	for _, output := range append(outputs, loss, forward()) {
		if err != nil {
			return nil, err
		}
		var values []float64
		values, err = tensor.ToSlice[float64](output)
		results = append(results, values)
	}
	return results, err
}

// openDevice returns this process's device, and says why if it skips a GPU.
// A precision of auto is bf16 on a device that has instructions for it, and otherwise f32.
func openDevice(ctx context.Context, name, precision string, processes *dist.Group) (backend.Device, error) {
	switch name {
	case "cuda":
		return openGPU(ctx, precision, processes)
	case "auto":
		gpu, err := openGPU(ctx, precision, processes)
		if err == nil {
			return gpu, nil
		}
		if !errors.Is(err, cuda.ErrNoGPU) {
			progress.Notef(ctx, "using the CPU, because %v", err)
		}
	case "cpu":
	default:
		return nil, fmt.Errorf("%q is not auto, cpu or cuda", name)
	}
	return openCPU(ctx, precision)
}

func openGPU(ctx context.Context, precision string, processes *dist.Group) (backend.Device, error) {
	config := cuda.Config{Ordinal: processes.LocalRank(), BFloat16: precision == "bf16" || precision == "auto", TF32: precision == "tf32"}
	if visible := os.Getenv("CUDA_VISIBLE_DEVICES"); visible != "" && !strings.Contains(visible, ",") {
		config.Ordinal = 0 // the launcher has given each process its own
	}
	gpu, err := cuda.Open(config)
	switch {
	case precision != "auto":
	case errors.Is(err, errors.ErrUnsupported):
		return openGPU(ctx, "f32", processes)
	case err == nil:
		progress.Notef(ctx, "precision auto is bf16 here")
	}
	return gpu, err
}

func openCPU(ctx context.Context, precision string) (backend.Device, error) {
	level := os.Getenv("SCREE_CPU")
	switch {
	case precision == "auto" && level == "" && cpu.HasBFloat16():
		progress.Notef(ctx, "precision auto is bf16 here")
	case precision != "bf16":
		return cpu.Default(), nil
	case !cpu.HasBFloat16():
		progress.Notef(ctx, "bf16 will be no faster on this CPU: operands are rounded to bfloat16, but multiplied with float32 instructions")
	}
	return cpu.New(cpu.Config{Level: level, BFloat16: true})
}
