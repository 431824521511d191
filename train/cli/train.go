package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/config"
)

func trainCommand(flags *flag.FlagSet) func(context.Context, *console) error {
	var overrides []string
	path := flags.String("config", "", "a YAML `file`, or the name of a bundled one: gpt2.yaml, smollm2.yaml, tiny.yaml")
	flags.Func("set", "`KEY=VALUE` overrides one key of the config; the value is YAML. The keys are\n"+keyList(),
		func(override string) error {
			overrides = append(overrides, override)
			return nil
		})
	resume := flags.Bool("resume", false, "continue from the output's latest checkpoint, or start if it has none")
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 0, "config"); err != nil {
			return err
		}
		settings, err := config.Load(*path, overrides)
		if err != nil {
			return err
		}
		if c.leads() {
			if err := checkOutput(settings.Output, *resume); err != nil {
				return settings.Blame("output", err)
			}
		}
		var j *job
		err = c.firstOnEachMachine(func() (err error) {
			j, err = prepare(ctx, settings, c)
			return err
		})
		if err != nil {
			return err
		}
		if err = errors.Join(j.run(ctx, c, *resume), j.close()); errors.Is(err, backend.ErrOutOfMemory) {
			err = fmt.Errorf("%w; lower train.batch_size, and raise train.grad_accum to keep the same updates, or set train.recompute=true", err)
		}
		return err
	}
}

// keyList has a line for each section.
func keyList() string {
	list, previous := "", ""
	for _, key := range config.Keys() {
		section, _, _ := strings.Cut(key, ".")
		if section != previous && list != "" {
			list += "\n"
		}
		list, previous = list+"  "+key, section
	}
	return list
}

type languageLoop = train.Loop[[]data.Sequence]

func (j *job) loop(c *console) *languageLoop {
	loader := &data.Loader[data.Sequence]{
		Dataset: j.training, BatchSize: j.Train.BatchSize, Shuffle: j.Data.Shuffle, Seed: uint64(j.Train.Seed), Processes: c.processes,
	}
	loop := &languageLoop{
		Model: j.model, Loss: train.NextTokenLoss(j.model), Optimizer: j.optimizer(c.processes),
		Batches: loader.Forever(), Steps: j.Train.Steps, GradAccum: j.Train.GradAccum, EvalEvery: j.Train.EvalEvery,
		Checkpoints: &train.Checkpoints{
			Folder: filepath.Join(j.Output, checkpointsFolder), Every: j.Train.SaveEvery, Keep: j.Train.KeepCheckpoints,
			Position: &loader.Position, Identity: j.identity(),
		},
	}
	if j.validation != nil {
		loop.Validation = c.scoring(j.validation, j.Train.BatchSize)
	}
	return loop
}

func (j *job) run(ctx context.Context, c *console, resume bool) (err error) {
	if c.leads() {
		lock, claimErr := claimOutput(j.Output, resume)
		if claimErr != nil {
			return j.Blame("output", claimErr)
		}
		defer func() { err = errors.Join(err, lock.Unlock()) }()
	}
	if err := j.agree(c.processes); err != nil {
		return err
	}
	j.describe(c)
	loop := j.loop(c)
	if err := j.begin(ctx, c, loop); err != nil {
		return err
	}
	if c.leads() {
		err = j.lead(ctx, c, loop)
	} else {
		err = loop.Run(ctx)
	}
	if errors.Is(err, context.Canceled) {
		return errStoppedTogether
	}
	return err
}

// lead runs the loop in the one process that writes.
func (j *job) lead(ctx context.Context, c *console, loop *languageLoop) (err error) {
	first, start, sample := loop.Optimizer.Steps(), time.Now(), ""
	metrics, err := openMetrics(j.Output, first)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, metrics.close()) }()
	if err := j.saveConfig(); err != nil {
		return err
	}
	loop.Checkpoints.BeforeSave = metrics.lines.Sync
	loop.OnStep = func(m train.Metrics) error {
		r := newRecord(m, loop.Optimizer.Schedule.Rate(j.Optimizer.LR, m.Step))
		err := errors.Join(metrics.add(r), j.report(c, r, time.Since(start)/time.Duration(m.Step-first)))
		if err == nil && j.Sample.MaxTokens > 0 && (m.ValLoss != nil || m.Step == j.Train.Steps) {
			var fault error
			if sample, fault = j.sample(ctx, m.Step); fault != nil && ctx.Err() == nil {
				c.logf("no sample: %v", fault) // which is no reason to lose the training
			}
		}
		return err
	}
	err = loop.Run(ctx)
	// A finished run writes its model again, since it may have been killed just before.
	if steps := loop.Optimizer.Steps(); err == nil || errors.Is(err, context.Canceled) && steps > first {
		if err := j.saveModel(); err != nil {
			return err
		}
		c.logf("wrote %s after %d steps", filepath.Join(j.Output, modelFolder), steps)
	}
	if err != nil || sample == "" {
		return err
	}
	return c.printf("sample:\n%s", sample)
}

// begin restores the latest checkpoint or, if there is none, validates the model as it came.
func (j *job) begin(ctx context.Context, c *console, loop *languageLoop) error {
	damaged, err := loop.Resume()
	for _, fault := range damaged {
		c.logf("passing over a checkpoint: %v", fault)
	}
	switch done := loop.Optimizer.Steps(); {
	case err != nil:
		return err
	case done > j.Train.Steps:
		return j.Blame("train.steps", fmt.Errorf("the run has made %d steps already", done))
	case done > 0:
		c.logf("resuming after step %d", done)
	case loop.Validation != nil:
		loss, err := loop.Validate(ctx)
		if err != nil {
			return err
		}
		return c.printf("validation loss before training: %.4f\n", loss)
	}
	return nil
}

func (j *job) describe(c *console) {
	params, size := nn.Params(j.model), 0
	for _, p := range params {
		if p.Trainable() {
			size += p.Value().Size()
		}
	}
	where := params[0].Value().Device().String()
	if c.processes != nil {
		where += fmt.Sprintf(", in %d processes of %s", c.processes.Size(), english.Plural(runtime.GOMAXPROCS(0), "thread", ""))
	}
	c.logf("training %s parameters on %s, from %s examples of %d tokens", humanize.Comma(int64(size)), where,
		humanize.Comma(int64(j.training.Len())), j.Data.SeqLen)
}

func (j *job) report(c *console, m record, perStep time.Duration) error {
	steps := j.Train.Steps
	left := (perStep * time.Duration(steps-m.Step)).Round(time.Second)
	c.progress(fmt.Sprintf("step %d/%d  loss %.4f  %.0f tokens/s  %v left", m.Step, steps, m.Loss, m.TokensPerSec, left),
		int64(m.Step), int64(steps))
	if m.ValLoss == nil {
		return nil
	}
	return c.printf("validation loss after step %d: %.4f\n", m.Step, *m.ValLoss)
}
