// Package tag registers the task "tag": giving each word a label, as for named entities or parts of speech.
package tag

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

const name = "tag"

type config struct {
	Tag struct {
		ClassWeights any `yaml:"class_weights,omitempty"`
	} `yaml:"tag"`
}

func init() {
	train.Register(train.Task[config, example]{Name: name, Prepare: prepare, Head: models.TokenHead})
}

// The target has each word's tag, or nn.Ignore for a word that has no token.
type example = supervised.Example[[]int]

type task struct {
	*supervised.Model
	classes *supervised.Classes
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[example], error) {
	if err := supervised.CheckKeys(setup, "tokens", "tags"); err != nil {
		return nil, err
	}
	census, labels, err := chooseLabels(ctx, setup)
	if err != nil {
		return nil, err
	}
	t := new(task)
	if t.Model, err = supervised.Prepare(ctx, name, setup, models.TokenHead, labels); err != nil {
		return nil, err
	}
	if t.classes, err = supervised.NewClasses(t.Labels, census, "tag.class_weights", c.Tag.ClassWeights); err != nil {
		return nil, err
	}
	job := supervised.NewJob[[]int](ctx, t.Model, image.Augmentation{})
	job.Read, job.Score, job.Judge, job.Show, job.Unit = t.read, t.score, t.judge, t.show, "words"
	job.Predict = func(logits []float32) any { return map[string]any{"tags": t.Tags(logits)} }
	job.Identity["tag.class_weights"] = t.classes.Weights()
	return job, nil
}

// chooseLabels returns those of a new head, or nil.
func chooseLabels(ctx context.Context, setup train.Setup) (census supervised.Census, labels []string, err error) {
	if setup.Use != train.Training {
		return census, nil, nil
	}
	census, err = supervised.TakeCensus(setup, func(files *data.Files, see func(string)) error {
		return files.Rows(ctx, fields, func(row data.Row) error {
			tags, err := tagsOf(row)
			for _, tag := range tags {
				see(tag)
			}
			return err
		})
	})
	if err == nil {
		labels, err = supervised.OwnLabels(ctx, setup, models.TokenHead)
	}
	if err == nil {
		labels, err = census.Choose(ctx, setup, labels)
	}
	return census, labels, err
}

// score is the cross-entropy on each word's first token.
func (t *task) score(batch []example) train.Score {
	logits := t.Forward(supervised.Inputs(batch))
	targets, start := slices.Repeat([]int{nn.Ignore}, logits.Dim(0)), 0
	for _, e := range batch {
		for word, place := range e.Words {
			if place >= 0 {
				targets[start+place] = e.Target[word]
			}
		}
		start += e.Tokens()
	}
	return t.classes.Score(logits, targets)
}

// judge gives the F1 of entities, if the tags mark any.
func (t *task) judge(examples []example, logits [][]float32) (train.Report, error) {
	var targets []int
	var counts entityCounts
	for i, e := range examples {
		var actual, guessed []string
		for word, guess := range t.Tags(logits[i]) {
			if tag := e.Target[word]; tag != nn.Ignore {
				actual, guessed = append(actual, t.Labels[tag]), append(guessed, guess)
			}
		}
		counts.add(actual, guessed)
		targets = append(targets, e.Target...)
	}
	r, err := t.classes.Judge(slices.Concat(logits...), targets)
	if err == nil && marksEntities(t.Labels) {
		r.Metrics["f1"] = supervised.F1(counts.hits, counts.actual, counts.guessed)
		r.Metrics["precision"], r.Metrics["recall"] = float64(counts.hits)/float64(max(counts.guessed, 1)), float64(counts.hits)/float64(max(counts.actual, 1))
	}
	return r, err
}

// show puts each word's tag after the token that is scored.
func (t *task) show(e example) string {
	var text strings.Builder
	printer := t.Tokenizer.NewPrinter(nil)
	for place, id := range e.Texts[0].IDs {
		if text.WriteString(printer.Add(id)); slices.Contains(e.Words, place) {
			fmt.Fprintf(&text, "%s⟦%s⟧", printer.Flush(), t.Labels[e.Target[slices.Index(e.Words, place)]])
		}
	}
	return text.String() + printer.Flush()
}
