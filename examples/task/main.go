// Command task is the train command with one more task, which predicts a number
// from a text. In this folder, try
//
//	go run . -config run.yaml
package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/data/tokenizer"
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

// A task's examples have one part, the bytes of a text, and one value.
type task struct{ model nn.Sequential }

func prepare(_ context.Context, _ train.Setup, c config) (train.Task, error) {
	if c.Regress.Width < 1 {
		return nil, train.KeyErrorf("regress.width", "it must be positive")
	}
	return task{nn.Sequential{nn.NewLinear(256, c.Regress.Width), nn.NewLinear(c.Regress.Width, 1)}}, nil
}

func (t task) Module() nn.Module { return t.model }

func (t task) Examples(ctx context.Context, files *table.Files) (*examples.Set, error) {
	encoder := examples.Encoder{Tokenizer: tokenizer.Bytes()}
	return encoder.Read(ctx, files, []examples.Layout{{Fields: []string{"text", "value"}, Read: read}})
}

func read(encoder *examples.Encoder, row table.Row) (examples.Example, error) {
	text, textErr := row.Text("text")
	part, partErr := encoder.Text(text)
	value, valueErr := row.Text("value")
	_, numberErr := strconv.ParseFloat(value, 32)
	return examples.Example{Parts: []examples.Part{part}, Values: []string{value}}, cmp.Or(textErr, partErr, valueErr, numberErr)
}

// Collate counts each byte of each text.
func (t task) Collate(batch []examples.Example) (train.Scorer, error) {
	counts, values := make([]float32, len(batch)*256), make([]float64, len(batch))
	for i, e := range batch {
		for _, id := range e.Parts[0].IDs {
			counts[i*256+int(id)]++
		}
		values[i], _ = strconv.ParseFloat(e.Values[0], 32) // read has checked it
	}
	x, y := tensor.FromSlice(counts, len(batch), 256), tensor.FromSlice(values, len(batch), 1).Cast(tensor.Float32)
	return func() train.Score {
		miss := t.model.Forward(x).Sub(y)
		return train.Score{Loss: miss.Square().Mean(), Count: len(batch), Metrics: map[string]*tensor.Tensor{"mae": miss.Abs().Mean()}}
	}, nil
}

func init() {
	train.Register(train.Definition[config]{Name: "regress", Defaults: config{section{Width: 16}}, Prepare: prepare})
}

func main() { cli.Main() }
