package job

import (
	"context"
	"fmt"
	"math"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/train"
)

// read makes the examples, and holds some out.
func (j *Job) read(ctx context.Context, trainFiles, valFiles *data.Files) (err error) {
	j.corpus, err = j.examples(ctx, "data.train", trainFiles)
	if err != nil {
		return err
	}
	j.Training = j.corpus
	switch {
	case len(j.Data.Val) > 0:
		j.heldOut, err = j.examples(ctx, "data.val", valFiles)
		if err != nil {
			return err
		}
		j.Validation = j.heldOut
	case j.Data.ValFraction > 0:
		j.Training, j.Validation, err = split(j.corpus, j.Data.ValFraction)
		if err != nil {
			return j.Blame("data.val_fraction", err)
		}
	}
	if most := j.Train.EvalBatches * j.Train.BatchSize * j.processes.Size(); most > 0 && j.Validation != nil {
		j.Validation = span{j.Validation, 0, min(j.Validation.Len(), most)}
	}
	return nil
}

func (j *Job) examples(ctx context.Context, key string, files *data.Files) (*train.Examples[any], error) {
	examples, err := j.task.Read(ctx, files)
	if err == nil && examples.Len() == 0 {
		err = fmt.Errorf("%v: there are no examples", files)
	}
	if err != nil {
		return examples, j.Blame(key, err)
	}
	return examples, nil
}

// example returns one of those to train on, ready to be scored.
func (j *Job) example(i int) (any, error) {
	example, err := j.Training.At(i)
	if err != nil || j.task.Load == nil {
		return example, err
	}
	return j.task.Load(example, nil)
}

func split(all *train.Examples[any], fraction float64) (training, validation data.Dataset[any], err error) {
	if all.Split != nil {
		return all.Split(fraction)
	}
	cut := all.Len() - max(int(math.Round(fraction*float64(all.Len()))), 1)
	if cut < 1 {
		return nil, nil, fmt.Errorf("it leaves none of the %d examples to train on", all.Len())
	}
	return span{all, 0, cut}, span{all, cut, all.Len()}, nil
}

// A span is the examples from start up to end.
type span struct {
	all        data.Dataset[any]
	start, end int
}

func (s span) Len() int              { return s.end - s.start }
func (s span) At(i int) (any, error) { return s.all.At(s.start + i) }
