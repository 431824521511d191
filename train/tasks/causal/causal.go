// Package causal registers the task "causal-lm": predicting each next token of documents,
// of the completions of pairs, or of the assistant's turns in chats.
package causal

import (
	"context"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/language"
)

const name = "causal-lm"

type config struct {
	Sample language.SampleConfig `yaml:"sample"`
}

func init() {
	train.Register(train.Task[config, data.Sequence]{Name: name, Defaults: config{language.DefaultSample}, Prepare: prepare})
}

func prepare(ctx context.Context, setup train.Setup, c config) (*train.Job[data.Sequence], error) {
	if err := c.Sample.Check(); err != nil {
		return nil, err
	}
	m, err := language.Prepare(ctx, name, setup)
	if err != nil {
		return nil, err
	}
	job, loss := language.NewJob[data.Sequence](m), train.NextTokenLoss(m.Model)
	job.Read = m.Read
	job.Score = func(batch []data.Sequence) (s train.Score) {
		s.Loss, s.Count = loss(batch)
		return s
	}
	job.Show, job.Length = m.Show, func(s data.Sequence) int { return len(s.Inputs) }
	job.SampleFirst = len(c.Sample.Questions) > 0
	job.Sample, err = c.Sample.Sampler(m, setup.Seed)
	return job, err
}
