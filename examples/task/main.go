// Command task is the train command with one more task, which predicts a number
// from a text. In this folder, try
//
//	go run . -config run.yaml
package main

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/cli"
)

// config adds the key regress.width.
type config struct {
	Regress section `yaml:"regress"`
}

type section struct {
	Width int `yaml:"width"`
}

// An example counts each byte of a text.
type example struct {
	counts [256]float32
	value  float32
}

func parse(fields []string) (e example, err error) {
	for _, b := range []byte(fields[0]) {
		e.counts[b]++
	}
	value, err := strconv.ParseFloat(fields[1], 32)
	e.value = float32(value)
	return e, err
}

func prepare(_ context.Context, _ train.Setup, c config) (*train.Job[example], error) {
	if c.Regress.Width < 1 {
		return nil, &train.KeyError{Key: "regress.width", Err: errors.New("it must be positive")}
	}
	model := nn.Sequential{nn.NewLinear(256, c.Regress.Width), nn.NewLinear(c.Regress.Width, 1)}
	return &train.Job[example]{
		Model: model,
		Read: func(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
			return train.FromRows(ctx, files, []string{"text", "value"}, parse)
		},
		Score: func(batch []example) train.Score {
			var counts, values []float32
			for _, e := range batch {
				counts, values = append(counts, e.counts[:]...), append(values, e.value)
			}
			miss := model.Forward(tensor.FromSlice(counts, len(batch), 256)).Sub(tensor.FromSlice(values, len(batch), 1))
			return train.Score{Loss: miss.Square().Mean(), Count: len(batch), Metrics: map[string]*tensor.Tensor{"mae": miss.Abs().Mean()}}
		},
		Save: func(folder string) error { return nn.Save(model, filepath.Join(folder, "model.safetensors")) },
	}, nil
}

func init() {
	train.Register(train.Task[config, example]{Name: "regress", Defaults: config{section{Width: 16}}, Prepare: prepare})
}

func main() { cli.Main() }
