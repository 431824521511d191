// Package job turns a config into a training loop, whatever its task.
package job

import (
	"context"
	"errors"
	"fmt"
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
	lora            *nn.LoRAConfig
	corpus, heldOut *train.Examples[any] // the second is nil without data.val
}

// Prepare does the cheap things first, so that a slip costs no download.
func Prepare(ctx context.Context, c *config.Config, processes *dist.Group) (*Job, error) {
	j, files := &Job{Config: c, processes: processes}, data.FileConfig{Field: c.Data.Field, Format: c.Data.Format}
	if _, err := files.Find(ctx); err != nil {
		return nil, c.Blame("data.format", err)
	}
	trainFiles, err := files.Find(ctx, c.Data.Train...)
	if err != nil {
		return nil, c.Blame("data.train", err)
	}
	valFiles, err := files.Find(ctx, c.Data.Val...)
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
	}, c.OfTask())
	if fault, ok := errors.AsType[*train.KeyError](err); ok {
		return nil, c.Blame(fault.Key, fault.Err)
	} else if err != nil {
		return nil, err
	}
	nn.ToDevice(j.task.Model, device)
	if err := j.adapt(); err != nil {
		return nil, err
	}
	if err := j.read(ctx, trainFiles, valFiles); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// adapt applies the keys that change any model.
func (j *Job) adapt() error {
	for _, recompute := range nn.Find[nn.Recompute](j.task.Model) {
		recompute.On = j.Train.Recompute
	}
	if !j.Has("model.lora") {
		return nil
	}
	j.lora = (*nn.LoRAConfig)(&j.Model.LoRA)
	if err := nn.AddLoRA(j.task.Model, *j.lora); err != nil {
		return j.Blame("model.lora", err)
	}
	return nil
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

// Loop returns the loop, without its Validation and OnStep, which show progress.
func (j *Job) Loop(checkpoints string) *train.Loop[[]any] {
	loader := &data.Loader[any]{
		Dataset: j.Training, BatchSize: j.Train.BatchSize, Shuffle: j.Data.Shuffle, Seed: uint64(j.Train.Seed), Processes: j.processes,
	}
	return &train.Loop[[]any]{
		Model: j.task.Model, Score: j.task.Score, Optimizer: j.optimizer(),
		Loss: func(batch []any) (*tensor.Tensor, int) {
			s := j.task.Score(batch)
			return s.Loss, s.Count
		},
		Batches: loader.Forever(), Steps: j.Train.Steps, GradAccum: j.Train.GradAccum, EvalEvery: j.Train.EvalEvery, Overlap: j.onGPU,
		Checkpoints: &train.Checkpoints{
			Folder: checkpoints, Every: j.Train.SaveEvery, Keep: j.Train.KeepCheckpoints, Position: &loader.Position, Identity: j.identity(),
		},
	}
}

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
