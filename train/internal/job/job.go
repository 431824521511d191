// Package job turns a config into a training loop, whatever its task.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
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
		Frozen: FrozenFormat(c.Model.Frozen), SaveDType: saveDTypes[c.Model.SaveDType],
	}, c.OfTask())
	if fault, ok := errors.AsType[*train.KeyError](err); ok {
		return nil, c.Blame(fault.Key, fault.Err)
	} else if err != nil {
		return nil, err
	}
	nn.ToDevice(j.task.Model, device)
	if err := cmp.Or(j.adapt(), j.freeze()); err != nil {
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
	wanted := j.Model.LoRA.Config()
	if len(j.task.Whole) > 0 {
		wanted.Whole, wanted.KeepTied = slices.Concat(wanted.Whole, j.task.Whole), true
	}
	switch had, adapted := nn.LoRAOf(j.task.Model); {
	case !j.Has("model.lora"):
	case !adapted:
		if err := nn.AddLoRA(j.task.Model, wanted); err != nil {
			return j.Blame("model.lora", err)
		}
	case !agree(had, wanted, j.task.Model):
		return j.Blame("model.lora", fmt.Errorf("%s is an adapter with other settings (rank %d, alpha %v, targets %v%s); "+
			"leave this key out to train it on, or start from its merged model", j.Model.From, had.Rank, had.Alpha, had.Targets, had.Pattern))
	}
	if had, adapted := nn.LoRAOf(j.task.Model); adapted && slices.ContainsFunc(j.task.Whole, func(module string) bool { return !had.IsWhole(module + ".") }) {
		return j.Blame("model.from", fmt.Errorf("this adapter does not train %v, as the run must; start from its merged model", j.task.Whole))
	}
	return nil
}

var saveDTypes = map[string]tensor.DType{"f32": tensor.Float32, "bf16": tensor.BFloat16, "f16": tensor.Float16}

// FrozenFormat returns the format that a value of model.frozen names, which for f32 is none.
func FrozenFormat(name string) tensor.Format { return tensor.Format(strings.TrimPrefix(name, "f32")) }

func (j *Job) freeze() error {
	_, adapted := nn.LoRAOf(j.task.Model)
	format, trainable := FrozenFormat(j.Model.Frozen), (*tensor.Variable).Trainable
	params := nn.Params(j.task.Model)
	switch {
	case !j.Model.SaveMerged && (!adapted || j.task.SaveAdapter == nil):
		return j.Blame("model.save_merged", errors.New("with no adapter, the run would then save nothing; set model.lora"))
	case format == "":
		return nil
	case !slices.ContainsFunc(params, trainable) || len(slices.DeleteFunc(params, trainable)) == 0:
		return j.Blame("model.frozen", errors.New("it is for the weights that do not train; set model.lora"))
	}
	return nn.Freeze(j.task.Model, format, nil)
}

// agree reports whether a config asks for the adapters that a model has.
func agree(had, wanted nn.LoRAConfig, model nn.Module) bool {
	if slices.ContainsFunc(wanted.Targets, func(target string) bool { return strings.EqualFold(target, nn.AllLinear) }) {
		wanted.Targets = nil // as it is saved
		for name := range nn.Find[nn.Linear](model) {
			if last := name[strings.LastIndex(name, ".")+1:]; strings.Contains(name, ".") && !strings.HasPrefix(last, "lora_") {
				wanted.Targets = append(wanted.Targets, last)
			}
		}
	}
	describe := func(c nn.LoRAConfig) string {
		c.Targets, c.Whole, c.KeepTied = slices.Compact(slices.Sorted(slices.Values(c.Targets))), nil, false
		return fmt.Sprint(c)
	}
	return describe(had) == describe(wanted) && !slices.ContainsFunc(wanted.Whole, func(module string) bool { return !slices.Contains(had.Whole, module) })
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
	score := func(batch []any) train.Score {
		if len(batch) == 0 { // at the end of an epoch
			return train.Score{}
		}
		return j.task.Score(batch)
	}
	loop := &train.Loop[[]any]{
		Model: j.task.Model, Score: score, StepMetrics: j.task.StepMetrics, Optimizer: j.optimizer(),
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
	if j.Train.Epochs > 0 {
		loop.Batches, loop.EvalEvery = loader.Epochs(j.Train.GradAccum), cmp.Or(loop.EvalEvery, j.stepsPerEpoch())
	}
	return loop
}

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
