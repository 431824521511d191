// Package embed registers the task "embed": bringing the vector of each anchor closer to
// that of its positive than to those of all the other positives and negatives of its update.
package embed

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

const name = "embed"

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
	train.Register(train.Task[config, example]{Name: name, Defaults: defaults, Prepare: prepare, Head: models.NoHead})
}

// The texts are the anchor, the positive and perhaps a negative. The target is nil, except after join.
type example = supervised.Example[*share]

type task struct {
	*supervised.Model
	scale float64
	width int // of an embedding
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[example], error) {
	own := c.Embed
	own.Pooling = strings.ToLower(own.Pooling)
	switch err := supervised.CheckKeys(setup, "anchor", "positive", "negative", "text"); {
	case err != nil:
		return nil, err
	case !(own.Scale > 0) || math.IsInf(own.Scale, 1):
		return nil, &train.KeyError{Key: "embed.scale", Err: fmt.Errorf("%v must be finite and positive", own.Scale)}
	case own.Pooling != "" && !slices.Contains(pretrained.Poolings, own.Pooling):
		return nil, &train.KeyError{Key: "embed.pooling", Err: fmt.Errorf("%q is not one of %v", own.Pooling, pretrained.Poolings)}
	}
	m, err := supervised.Prepare(ctx, name, setup, models.NoHead, nil)
	if err != nil {
		return nil, err
	}
	if m.Sentences.Normalize = m.Sentences.Normalize || own.Normalize; own.Pooling != "" {
		m.Sentences.Pooling = []string{own.Pooling}
	}
	t := &task{m, own.Scale, m.Network.Width * len(m.Sentences.Pooling)}
	job := supervised.NewJob[*share](ctx, m, image.Augmentation{})
	job.Read, job.Score, job.Join, job.Judge = t.read, t.score, t.join, t.judge
	job.Show = func(e example) string { return m.Show(e.Input) }
	job.Predict = func(vector []float32) any { return map[string]any{"embedding": vector} }
	job.Identity["embed.pooling"] = fmt.Sprint(m.Sentences.Pooling)
	return job, nil
}

func (t *task) read(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
	layout := []string{"anchor", "positive"}
	if t.Setup.Use == train.Predicting {
		layout = []string{"text"}
	}
	examples, err := supervised.Read(ctx, t.Model, files, [][]string{layout}, func(row data.Row) (e example, err error) {
		fields := layout
		if len(layout) > 1 && row.Has("negative") {
			fields = append(slices.Clip(fields), "negative")
		}
		e.Texts = make([]pretrained.Text, len(fields))
		for i := 0; i < len(fields) && err == nil; i++ {
			e.Texts[i], err = t.Text(row, fields[i])
		}
		return e, err
	})
	if err != nil {
		return nil, err
	}
	hasNegative := func(e example) bool { return len(e.Texts) > 2 }
	if t.Setup.Use == train.Training && t.Setup.StepExamples == 1 && !slices.ContainsFunc(examples, hasNegative) {
		return nil, errors.New("with one row in an update and no negative, there is nothing to tell its positive from; raise train.batch_size")
	}
	return supervised.Collect(examples, nil), nil
}

func (t *task) score(batch []example) train.Score {
	vectors := t.Forward(supervised.Inputs(batch))
	if batch[0].Target != nil {
		return train.Score{Loss: sharedLoss(vectors, batch), Count: len(batch)}
	}
	counts := make([]int, len(batch))
	for i, e := range batch {
		counts[i] = len(e.Texts)
	}
	return train.Score{Loss: t.loss(vectors, counts), Count: len(batch)}
}

// loss is the cross-entropy of each anchor's scaled cosines with all the other texts. The rows have those counts of vectors.
func (t *task) loss(vectors *tensor.Tensor, counts []int) *tensor.Tensor {
	var anchors, others, positives []int
	for _, count := range counts {
		first := len(anchors) + len(others)
		anchors, positives = append(anchors, first), append(positives, len(others))
		for i := 1; i < count; i++ {
			others = append(others, first+i)
		}
	}
	unit := vectors.Normalize(1)
	cosines := unit.IndexSelect(0, tensor.FromSlice(anchors)).MatMul(unit.IndexSelect(0, tensor.FromSlice(others)).T())
	return nn.CrossEntropy(cosines.Mul(t.scale), tensor.FromSlice(positives))
}

// stack returns the outputs of some rows as one matrix, and how many vectors each has.
func (t *task) stack(outputs [][]float32) (vectors *tensor.Tensor, counts []int) {
	for _, output := range outputs {
		counts = append(counts, len(output)/t.width)
	}
	values := slices.Concat(outputs...)
	return tensor.FromSlice(values, len(values)/t.width, t.width), counts
}
