// Command precision prints how far a real model's loss and whole gradient are from float32's, in int16 and in bfloat16:
//
//	precision MODEL TEXT
//
// A language model takes 256 tokens of the text, a classifier eight of its lines, a model of images two smooth pictures,
// and Whisper 40 tokens of the text and a rising tone.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/data/audio"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/tasks/causal"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func lossOf(m *pretrained.Model, text string) *tensor.Tensor {
	if m.Images != nil {
		side := m.Images.Size.X
		pixels := tensor.NewRNG(1).Normal(2, 3, side, side).CumSum(2).CumSum(3).Div(side).Tanh()
		return nn.CrossEntropy(m.Head().Forward(m.Forward(models.Inputs{Pixels: pixels}).Hidden), tensor.Arange(2))
	}
	if info := m.Info(); info.Bands > 0 {
		tone := make([]float32, 10*audio.Rate)
		for i := range tone {
			tone[i] = float32(math.Sin(float64(i*i) / 1e6))
		}
		source := models.Inputs{Spectra: tensor.FromSlice(audio.LogMel(tone, info.Bands, info.Frames), 1, info.Bands, info.Frames)}
		ids := tensor.FromSlice(must(m.Tokenizer.Encode(text))[:41], 1, 41)
		hidden := m.Forward(models.Inputs{IDs: ids.Narrow(1, 0, 40), Source: &source}).Hidden
		return nn.CrossEntropy(m.Head().Forward(hidden), ids.Narrow(1, 1, 40))
	}
	if m.Kind == models.LanguageModel {
		ids := must(m.Tokenizer.Encode(text))[:257]
		return causal.Score(m, examples.Pack([]examples.Part{{IDs: ids, Scored: slices.Repeat([]bool{true}, len(ids))}})).Loss
	}
	batch := make([]examples.Example, 8)
	for i := range batch {
		batch[i].Parts = []examples.Part{must(m.Encoder().Text(text[120*i:][:120]))}
	}
	return nn.CrossEntropy(must(m.Collate(batch, image.Augmentation{}))(), tensor.FromSlice([]int{0, 1, 0, 1, 0, 1, 0, 1}))
}

// measure returns the loss, and the gradient of the loss times a factor.
func measure(name, text string, config cpu.Config, factor float64) (loss float64, gradient []float64) {
	tensor.Seed(0) // for a head that is new
	m := must(pretrained.Open(context.Background(), name, pretrained.Options{Trainable: true, Device: must(cpu.New(config))}))
	mean := lossOf(m, text)
	grads := must(autograd.ParamGrads(mean.Mul(factor), nn.Params(m)))
	if err := tensor.Eval(append(grads, mean)...); err != nil {
		log.Fatal(err)
	}
	for _, grad := range grads {
		gradient = append(gradient, must(tensor.ToSlice[float64](grad))...)
	}
	floats.Scale(1/factor, gradient)
	return must(tensor.Item[float64](mean)), gradient
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: precision MODEL TEXT")
	}
	name, text := os.Args[1], string(must(os.ReadFile(os.Args[2])))
	text = text[:min(len(text), 4000)]
	wantLoss, want := measure(name, text, cpu.Config{}, 1)
	for _, c := range []struct {
		name   string
		config cpu.Config
		factor float64
	}{{"bf16", cpu.Config{BFloat16: true}, 1}, {"int16", cpu.Config{Int16: true}, 1}, {"int16, with gradients of 1e-20", cpu.Config{Int16: true}, 1e-16}} {
		loss, gradient := measure(name, text, c.config, c.factor)
		fmt.Printf("%s: loss %.1e, gradient %.1e\n", c.name, (loss-wantLoss)/wantLoss, floats.Distance(gradient, want, 2)/floats.Norm(want, 2))
	}
}
