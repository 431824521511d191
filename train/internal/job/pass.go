package job

import (
	"cmp"
	"context"
	"iter"
	"math/rand/v2"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/train"
)

// A Progress is told how many examples of a pass are done: 0 before it, and all of them after.
type Progress func(done, total int)

// A Pass takes every example once and in order, without training. The processes share its batches.
type Pass struct {
	Task      *train.Job[any]
	Examples  data.Dataset[any]
	BatchSize int
	Processes *dist.Group
	Progress  Progress
}

// Batches yields those of this process.
func (p Pass) Batches() iter.Seq2[[]any, error] {
	loader := data.Loader[any]{Dataset: p.Examples, BatchSize: p.BatchSize, Processes: p.Processes}
	if p.Task.Load != nil {
		loader.Transformer = data.TransformFunc[any](func(example any, _ *rand.Rand) (any, error) { return p.Task.Load(example, nil) })
	}
	return Reporting(loader, p.Progress)
}

// Reporting yields the first epoch of a loader, each time that it is ranged over.
func Reporting[E any](start data.Loader[E], progress Progress) iter.Seq2[[]E, error] {
	return func(yield func([]E, error) bool) {
		loader, total := start, start.Dataset.Len()
		progress(0, total)
		defer progress(total, total)
		for batch, err := range loader.Epoch() {
			if !yield(batch, err) {
				return
			}
			progress(loader.Position, total)
		}
	}
}

// Judge returns the task's report on all the examples. It stops after the current batch once ctx ends, in every process.
func (p Pass) Judge(ctx context.Context) (train.Report, error) {
	var own struct {
		Outputs [][]float32
		Stopped bool
	}
	for batch, err := range p.Batches() {
		if own.Stopped = ctx.Err() != nil; own.Stopped {
			break
		}
		var outputs [][]float32
		if err == nil {
			outputs, err = p.Task.Infer(batch)
		}
		if err != nil {
			return train.Report{}, err
		}
		own.Outputs = append(own.Outputs, outputs...)
	}
	shares, err := peers.GatherValues((*peers.Group)(p.Processes), own)
	for _, share := range shares {
		if share.Stopped {
			err = cmp.Or(err, ctx.Err(), context.Canceled)
		}
	}
	examples, outputs := make([]any, p.Examples.Len()), make([][]float32, p.Examples.Len())
	for i := 0; i < len(examples) && err == nil; i++ {
		share := &shares[i/p.BatchSize%len(shares)]
		outputs[i], share.Outputs = share.Outputs[0], share.Outputs[1:]
		examples[i], err = p.Examples.At(i)
	}
	if err != nil {
		return train.Report{}, err
	}
	return p.Task.Judge(examples, outputs)
}
