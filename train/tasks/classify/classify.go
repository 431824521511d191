// Package classify registers the task "classify": giving a text, a pair of texts or an image one label, or a number.
package classify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

const name = "classify"

type config struct {
	Classify struct {
		ClassWeights any  `yaml:"class_weights,omitempty"`
		RandomCrop   bool `yaml:"random_crop,omitempty"`
		RandomFlip   bool `yaml:"random_flip,omitempty"`
	} `yaml:"classify"`
}

func init() {
	train.Register(train.Task[config, example]{Name: name, Prepare: prepare, Head: models.SequenceHead})
}

// The target is the number of a class or, for a regression, a value.
type example = supervised.Example[float64]

type task struct {
	*supervised.Model
	classes *supervised.Classes // nil for a regression
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[example], error) {
	if err := supervised.CheckKeys(setup, "text", "text_pair", "image", "label"); err != nil {
		return nil, err
	}
	var head headChoice
	if setup.Use == train.Training {
		if err := head.choose(ctx, setup); err != nil {
			return nil, err
		}
	}
	m, err := supervised.Prepare(ctx, name, setup, models.SequenceHead, head.labels)
	if err != nil {
		return nil, err
	}
	if head.problem != "" {
		m.Network.Config["problem_type"] = head.problem
	}
	t, own := &task{Model: m}, c.Classify
	switch {
	case m.Network.Config["problem_type"] == pretrained.MultiLabel && setup.Use != train.Predicting:
		return nil, errMultiLabel
	case m.Images == nil && (own.RandomCrop || own.RandomFlip):
		return nil, &train.KeyError{Key: "classify", Err: errors.New("random_crop and random_flip are for images, and the model takes text")}
	case len(m.Labels) == 1 && own.ClassWeights != nil:
		return nil, &train.KeyError{Key: "classify.class_weights", Err: errors.New("a regression has no classes")}
	}
	job := supervised.NewJob[float64](ctx, m, image.Augmentation{Crop: own.RandomCrop, Flip: own.RandomFlip})
	job.Read, job.Predict, job.Score, job.Judge = t.read, t.predict, t.scoreValues, judgeValues
	job.Show = func(e example) string { return fmt.Sprintf("%s\n⟦%s⟧", m.Show(e.Input), t.describe(e.Target)) }
	if len(m.Labels) > 1 {
		if t.classes, err = supervised.NewClasses(m.Labels, head.census, "classify.class_weights", own.ClassWeights); err != nil {
			return nil, err
		}
		job.Score, job.Judge, job.Identity["classify.class_weights"] = t.score, t.judge, t.classes.Weights()
	}
	return job, nil
}

func (t *task) describe(target float64) string {
	if t.classes == nil {
		return fmt.Sprint(target)
	}
	return t.Labels[int(target)]
}

func classesOf(examples []example) []int {
	classes := make([]int, len(examples))
	for i, e := range examples {
		classes[i] = int(e.Target)
	}
	return classes
}

func (t *task) score(batch []example) train.Score {
	return t.classes.Score(t.Forward(supervised.Inputs(batch)), classesOf(batch))
}

func (t *task) judge(examples []example, logits [][]float32) (train.Report, error) {
	return t.classes.Judge(slices.Concat(logits...), classesOf(examples))
}

func (t *task) predict(logits []float32) any {
	if len(logits) == 1 && t.Network.Config["problem_type"] == pretrained.Regression {
		return map[string]any{"label": logits[0]}
	}
	return map[string]any{"label": t.Labels[pretrained.Best(logits)], "scores": t.Scores(logits)}
}

// read takes a folder of images, or tables.
func (t *task) read(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
	examples, err := t.readFolder(ctx, files)
	if examples == nil && err == nil {
		examples, err = supervised.Read(ctx, t.Model, files, t.layouts(), t.fromRow)
	}
	if err != nil {
		return nil, err
	}
	return supervised.Collect(examples, func(i int) int {
		if t.classes == nil {
			return 0
		}
		return int(examples[i].Target)
	}), nil
}
