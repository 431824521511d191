// Package job turns a config into a training loop, whatever its task.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/config"
)

// A Job is all that a config describes, loaded and checked.
type Job struct {
	*config.Config
	// Validation is nil if nothing is held out.
	Training, Validation data.Dataset[any]

	task            *train.Job[any]
	processes       *dist.Group
	onGPU           bool
	temporary       []string             // files to remove
	corpus, heldOut *train.Examples[any] // the second is nil without data.val
}

// Prepare does the cheap things first, so that a slip costs no download.
func Prepare(ctx context.Context, c *config.Config, processes *dist.Group) (*Job, error) {
	j, files := &Job{Config: c, processes: processes}, data.FileConfig{Field: c.Data.Field, Format: c.Data.Format}
	defer func() { // they have been read by then
		for _, path := range j.temporary {
			_ = os.Remove(path)
		}
	}()
	if _, err := files.Find(ctx); err != nil {
		return nil, c.Blame("data.format", err)
	}
	trainFiles, err := j.find(ctx, files, c.Data.Train)
	if err != nil {
		return nil, c.Blame("data.train", err)
	}
	valFiles, err := j.find(ctx, files, c.Data.Val)
	if err != nil {
		return nil, c.Blame("data.val", err)
	}
	device, err := OpenDevice(ctx, c.Train.Device, c.Train.Precision, processes)
	if err != nil {
		return nil, c.Blame("train.device", err)
	}
	j.onGPU = strings.HasPrefix(device.String(), "cuda")
	tensor.Seed(uint64(c.Train.Seed))
	j.task, err = train.Tasks()[c.Task].Prepare(ctx, train.Setup{
		From: c.Model.From, Type: c.Model.Type, Config: c.Model.Config, Tokenizer: c.Tokenizer,
		SeqLen: c.Data.SeqLen, Seed: uint64(c.Train.Seed), Files: []*data.Files{trainFiles, valFiles},
		Columns: c.Data.Columns, AsChat: c.Data.AsChat, ChatTemplate: c.Data.ChatTemplate, Overlong: c.Data.Overlong, Processes: processes,
		Frozen: FrozenFormat(c.Model.Frozen), SaveDType: saveDTypes[c.Model.SaveDType], StepExamples: j.examplesPerStep(),
	}, c.OfTask())
	if fault, ok := errors.AsType[*train.KeyError](err); ok {
		return nil, c.Blame(fault.Key, fault.Err)
	} else if err != nil {
		return nil, err
	}
	nn.ToDevice(j.task.Model, device)
	if err := cmp.Or(j.adapt(), j.freezeBody(), j.freeze()); err != nil {
		return nil, err
	}
	if err := j.read(ctx, trainFiles, valFiles); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Close releases the data.
func (j *Job) Close() (err error) {
	for _, examples := range []*train.Examples[any]{j.corpus, j.heldOut} {
		if examples != nil && examples.Close != nil {
			err = errors.Join(err, examples.Close())
		}
	}
	return err
}

// Loop returns the loop, without its OnStep. Its validation reports to progress.
func (j *Job) Loop(checkpoints string, progress Progress) *train.Loop[[]any] {
	loader := &data.Loader[any]{
		Dataset: j.Training, BatchSize: j.Train.BatchSize, Shuffle: j.Data.Shuffle, Seed: uint64(j.Train.Seed), Processes: j.processes,
	}
	if j.task.Load != nil {
		loader.Transformer = data.TransformFunc[any](j.task.Load)
	}
	score := func(batch []any) train.Score {
		if len(batch) == 0 { // at the end of an epoch
			return train.Score{}
		}
		return j.task.Score(batch)
	}
	loop := &train.Loop[[]any]{
		Model: j.task.Model, Score: score, StepMetrics: j.task.StepMetrics, Weighted: true, Optimizer: j.optimizer(),
		Loss: func(batch []any) (*tensor.Tensor, int) {
			s := score(batch)
			return s.Loss, s.Count
		},
		Batches: loader.Forever(), Steps: j.Steps(), GradAccum: j.Train.GradAccum, EvalEvery: j.Train.EvalEvery, Patience: j.Train.Patience, Overlap: j.onGPU,
		Checkpoints: &train.Checkpoints{
			Folder: checkpoints, Every: j.Train.SaveEvery, Keep: j.Train.KeepCheckpoints, Position: &loader.Position, Identity: j.identity(),
			Best: j.Train.ModelStep == "best", Base: cmp.Or(j.Model.From, "random weights"), BaseStamp: j.task.BaseStamp, State: j.task.State, Describe: j.task.Describe,
		},
	}
	switch held := (Pass{Task: j.task, Examples: j.Validation, BatchSize: j.Train.BatchSize, Processes: j.processes, Progress: progress}); {
	case j.Validation == nil:
	case j.task.Judge != nil:
		loop.Measure = held.Judge
	default:
		loop.Validation = held.Batches()
	}
	if j.Train.Epochs > 0 {
		loop.Batches, loop.EvalEvery = loader.Epochs(j.Train.GradAccum), cmp.Or(loop.EvalEvery, j.stepsPerEpoch())
	}
	if j.task.Join != nil {
		loop.Batches = joined(loop.Batches, j.Train.GradAccum, j.task.Join)
	}
	return loop
}

// joined passes each update's batches through join.
func joined(batches iter.Seq2[[]any, error], perUpdate int, join func([][]any) ([][]any, error)) iter.Seq2[[]any, error] {
	return func(yield func([]any, error) bool) {
		var update [][]any
		for batch, err := range batches {
			if update = append(update, batch); err == nil && len(update) < perUpdate {
				continue
			}
			if err == nil {
				update, err = join(update)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, batch := range update {
				if !yield(batch, nil) {
					return
				}
			}
			update = nil
		}
	}
}

// Unit returns what the task's scores count.
func (j *Job) Unit() string { return cmp.Or(j.task.Unit, "tokens") }

func (j *Job) examplesPerStep() int {
	return j.Train.BatchSize * j.Train.GradAccum * j.processes.Size()
}

func (j *Job) stepsPerEpoch() int { return (j.Training.Len()-1)/j.examplesPerStep() + 1 }

// Steps returns how many updates the run has.
func (j *Job) Steps() int { return cmp.Or(j.Train.Steps, j.Train.Epochs*j.stepsPerEpoch()) }

// Begin does what the task needs before the first step.
func (j *Job) Begin(ctx context.Context) error {
	if j.task.Begin == nil {
		return nil
	}
	return j.task.Begin(ctx)
}

// SamplesFirst reports whether a sample is wanted before training.
func (j *Job) SamplesFirst() bool { return j.task.SampleFirst }

// Sample returns the task's sample of the model as it is now, or "" if it makes none.
func (j *Job) Sample(ctx context.Context) (string, error) {
	if j.task.Sample == nil {
		return "", nil
	}
	examples := j.Validation
	if examples == nil {
		examples = j.Training
	}
	nn.SetTraining(j.task.Model, false)
	defer nn.SetTraining(j.task.Model, true)
	text, err := j.task.Sample(ctx, examples)
	if err != nil {
		return "", fmt.Errorf("no sample: %w", err)
	}
	return text, nil
}
