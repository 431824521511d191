// Package embed registers the task "embed": bringing the vector of each anchor closer to
// that of its positive than to the vectors of all the other positives and negatives of its update.
package embed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks"
)

type config struct {
	Embed struct {
		Scale     float64 `yaml:"scale"`
		Pooling   string  `yaml:"pooling,omitempty"`
		Normalize bool    `yaml:"normalize,omitempty"`
	} `yaml:"embed"`
}

func init() {
	var defaults config
	defaults.Embed.Scale = 20
	train.Register(train.Definition[config]{Name: "embed", Defaults: defaults, Prepare: prepare, Traits: train.Traits{Kind: string(models.Embedder)}})
}

// The parts of an example are the anchor, the positive and perhaps a negative.
type task struct {
	*tasks.Base
	scale float64
}

func prepare(ctx context.Context, setup train.Setup, c config) (train.Task, error) {
	own, pooling := c.Embed, strings.ToLower(c.Embed.Pooling)
	switch {
	case !(own.Scale > 0) || math.IsInf(own.Scale, 1):
		return nil, train.KeyErrorf("embed.scale", "%v must be finite and positive", own.Scale)
	case pooling != "" && !slices.Contains(pretrained.Poolings, pooling):
		return nil, train.KeyErrorf("embed.pooling", "%q is not one of %v", pooling, pretrained.Poolings)
	}
	base, err := tasks.Open(ctx, setup, models.Embedder, nil)
	if err != nil {
		return nil, err
	}
	sentences := &base.Model.Sentences
	sentences.Normalize = sentences.Normalize || own.Normalize
	if pooling != "" {
		sentences.Pooling = []string{pooling}
	}
	return &task{base, own.Scale}, nil
}

func (t *task) Examples(ctx context.Context, files *table.Files) (*examples.Set, error) {
	layout := examples.Layout{Fields: []string{"anchor", "positive"}, Optional: []string{"negative"}}
	if t.Setup.Use == train.Predicting {
		layout = examples.Layout{Fields: []string{"text"}}
	}
	layout.Read = func(encoder *examples.Encoder, row table.Row) (e examples.Example, err error) {
		for _, field := range slices.Concat(layout.Fields, layout.Optional) {
			if field == "negative" && !row.Has(field) {
				break
			}
			text, err := examples.TextOrEmpty(row, field)
			if err == nil && field != "text" && strings.TrimSpace(text) == "" {
				err = fmt.Errorf("%s is empty", field)
			}
			if err != nil {
				return e, err
			}
			part, err := encoder.Text(text)
			if err != nil {
				return e, err
			}
			e.Parts = append(e.Parts, part)
		}
		return e, nil
	}
	set, err := t.Encoder.Read(ctx, files, []examples.Layout{layout})
	if err != nil || t.Setup.Use != train.Training || t.Setup.StepExamples > 1 {
		return set, err
	}
	withNegatives, err := set.Filter(func(e examples.Example) bool { return len(e.Parts) > 2 })
	if err == nil && withNegatives.Len() == 0 {
		err = errors.New("with one row in an update and no negative, there is nothing to tell its positive from; raise train.batch_size")
	}
	return set, err
}

func (t *task) Collate(batch []examples.Example) (train.Scorer, error) {
	pass, err := t.Model.Collate(batch, image.Augmentation{})
	if batch[0].Joint != nil {
		return func() train.Score { return train.Score{Loss: jointLoss(pass(), batch), Count: len(batch)} }, err
	}
	contrast := newContrast(textsOf(batch))
	return func() train.Score {
		anchors, candidates := contrast.sides(pass())
		return train.Score{Loss: contrast.loss(anchors, candidates, 0, t.scale), Count: len(batch)}
	}, err
}

func (t *task) Predict(_ context.Context, some []examples.Example) ([]any, error) {
	return tasks.EachOutput(t.Base, some, func(_ examples.Example, vectors [][]float32) any {
		return map[string]any{"embedding": vectors[0]}
	})
}

func (t *task) Identity() map[string]string {
	identity := t.Base.Identity()
	identity["embed.pooling"] = fmt.Sprint(t.Model.Sentences.Pooling)
	return identity
}
