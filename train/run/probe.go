package run

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

// proven returns the CPU in place of a GPU that was chosen by auto, unless that passes prove.
func (p placement) proven(ctx context.Context, model *pretrained.Model) (placement, error) {
	if !p.isGPU() || !p.isAuto {
		return p, nil
	}
	headWidth := 64
	if model != nil {
		headWidth = cmp.Or(model.Info().HeadWidth, headWidth)
	}
	return p.prove(ctx, headWidth)
}

// prove returns the CPU, and says why, unless a small training step on the device agrees with the CPU's.
func (p placement) prove(ctx context.Context, headWidth int) (placement, error) {
	tolerance := map[bool]float64{true: 1e-3, false: 5e-2}[p.precision == "f32"]
	got, err := smallStep(p.device, headWidth)
	want, cpuErr := smallStep(cpu.Default(), headWidth)
	err = cmp.Or(err, cpuErr)
	for i := 0; i < len(want) && err == nil; i++ {
		if miss := floats.Distance(got[i], want[i], 2) / floats.Norm(want[i], 2); !(miss <= tolerance) {
			err = fmt.Errorf("a result differs from the CPU's by %.2g of its size", miss)
		}
	}
	if err != nil {
		progress.Notef(ctx, "using the CPU, because a small step failed on %v: %v", p.device, err)
		return openCPU(ctx, p.asked)
	}
	progress.Notef(ctx, "using %v", p.device)
	return p, nil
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
