package train

import (
	"context"
	"math/rand/v2"

	"github.com/scree-ml/scree/data"
)

// erase returns the job with examples of any type, which the command takes whatever the task.
func (j *Job[E]) erase() *Job[any] {
	erased := &Job[any]{
		Model: j.Model, Save: j.Save, SaveAdapter: j.SaveAdapter, Identity: j.Identity, SampleFirst: j.SampleFirst, Describe: j.Describe,
		BaseStamp: j.BaseStamp, Whole: j.Whole, State: j.State, Begin: j.Begin, StepMetrics: j.StepMetrics, Unit: j.Unit, Head: j.Head, Predict: j.Predict,
		Show: eraseArgument(j.Show), Length: eraseArgument(j.Length),
		Score: func(batch []any) Score { return j.Score(recastAll[E](batch)) },
	}
	erased.Read = func(ctx context.Context, files *data.Files) (*Examples[any], error) {
		examples, err := j.Read(ctx, files)
		if err != nil {
			return nil, err
		}
		return examples.erase(), nil
	}
	if j.Sample != nil {
		erased.Sample = func(ctx context.Context, examples data.Dataset[any]) (string, error) {
			return j.Sample(ctx, recast[any, E]{examples})
		}
	}
	if j.Load != nil {
		erased.Load = func(example any, random *rand.Rand) (any, error) { return j.Load(as[E](example), random) }
	}
	if j.Join != nil {
		erased.Join = func(batches [][]any) ([][]any, error) {
			joined, err := j.Join(mapped(batches, recastAll[E, any]))
			return mapped(joined, recastAll[any, E]), err
		}
	}
	if j.Infer != nil {
		erased.Infer = func(batch []any) ([][]float32, error) { return j.Infer(recastAll[E](batch)) }
		erased.Judge = func(examples []any, outputs [][]float32) (Report, error) {
			return j.Judge(recastAll[E](examples), outputs)
		}
	}
	return erased
}

func (e *Examples[E]) erase() *Examples[any] {
	erased := &Examples[any]{Dataset: recast[E, any]{e.Dataset}, Source: e.Source, Close: e.Close}
	if e.Split != nil {
		erased.Split = func(fraction float64) (data.Dataset[any], data.Dataset[any], error) {
			training, validation, err := e.Split(fraction)
			return recast[E, any]{training}, recast[E, any]{validation}, err
		}
	}
	return erased
}

func eraseArgument[E, R any](f func(E) R) func(any) R {
	if f == nil {
		return nil
	}
	return func(example any) R { return f(as[E](example)) }
}

// as gives an example another static type. Only nil fails the assertion, and that is a value of an interface type.
func as[To, From any](example From) To {
	converted, _ := any(example).(To)
	return converted
}

func recastAll[To, From any](examples []From) []To { return mapped(examples, as[To, From]) }

func mapped[From, To any](values []From, f func(From) To) []To {
	results := make([]To, len(values))
	for i, value := range values {
		results[i] = f(value)
	}
	return results
}

// A recast dataset gives its examples another static type.
type recast[From, To any] struct{ data.Dataset[From] }

func (r recast[From, To]) At(i int) (To, error) {
	example, err := r.Dataset.At(i)
	return as[To](example), err
}
