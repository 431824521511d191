package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/job"
)

// A run connects a job's loop to the console and to the output folder.
type run struct {
	*process
	*job.Job
	output output
	loop   *train.Loop[[]any]

	sample string // the latest
}

func (r *run) train(ctx context.Context, resume bool) error {
	if r.leads() {
		release, err := r.output.claim(resume)
		if err != nil {
			return r.Blame("output", err)
		}
		defer release()
	}
	if err := r.Agree(); err != nil {
		return err
	}
	r.loop = r.Loop(r.output.path(checkpointsFolder), r.scored)
	r.describe()
	err := r.begin(ctx)
	if err == nil && r.leads() {
		err = r.lead(ctx)
	} else if err == nil {
		err = r.loop.Run(ctx)
	}
	if errors.Is(err, context.Canceled) {
		return errStoppedTogether
	}
	return err
}

// begin restores the latest checkpoint or, if there is none, starts.
func (r *run) begin(ctx context.Context) error {
	damaged, err := r.loop.Resume()
	for _, fault := range damaged {
		r.logf("passing over a checkpoint: %v", fault)
	}
	switch done, trained := r.loop.Optimizer.Steps(), r.output.trained(); {
	case err != nil:
		return err
	case done > r.Steps() && r.Train.Epochs > 0:
		return r.Blame("train.epochs", fmt.Errorf("the run has made %d steps already, and those are %d", done, r.Steps()))
	case done > r.Steps():
		return r.Blame("train.steps", fmt.Errorf("the run has made %d steps already", done))
	case done > 0:
		r.logf("resuming after step %d", done)
	case trained != "" && r.leads():
		return r.Blame("output", r.output.cannotResume(trained))
	default:
		return r.start(ctx)
	}
	return nil
}

// start does what comes before the first step.
func (r *run) start(ctx context.Context) error {
	if err := r.Begin(ctx); err != nil {
		return err
	}
	if r.Validation != nil {
		loss, err := r.loop.Validate(ctx)
		if err != nil {
			return err
		}
		_ = r.printf("validation loss before training: %.4f\n", loss) // the first step sees a closed console
	}
	if r.SamplesFirst() && r.leads() {
		r.takeSample(ctx, 0)
		_ = r.printf("sample before training:\n%s", r.sample)
	}
	return nil
}

// lead runs the loop in the one process that writes.
func (r *run) lead(ctx context.Context) (err error) {
	r.output.removeLeftovers()
	first, start := r.loop.Optimizer.Steps(), time.Now()
	metrics, err := openMetrics(r.Output, first)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, metrics.close()) }()
	if err := r.output.saveConfig(r.Config); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.loop.Checkpoints.BeforeSave = func() error { return cmp.Or(r.CheckModel(), metrics.lines.Sync()) }
	r.loop.OnStep = func(m train.Metrics) error {
		line := newRecord(m, r.loop.Optimizer.Schedule.Rate(r.Optimizer.LR, m.Step))
		if err := metrics.add(line); err != nil {
			return err
		}
		if m.Validation != nil && m.Validation.Confusion != nil {
			if err := drawConfusion(r.output.path("confusion.png"), fmt.Sprint("after step ", m.Step), m.Validation.Confusion); err != nil {
				return err
			}
		}
		r.report(line, m.Validation, time.Since(start)/time.Duration(max(m.Step-first, 1)))
		if r.closed != nil {
			r.logf("stopping, since the output cannot be written: %v", r.closed)
			stop()
		}
		if m.Validation != nil || m.Step == r.Steps() {
			r.takeSample(ctx, m.Step)
		}
		return nil
	}
	err = r.loop.Run(ctx)
	// A finished run writes its model again, since it may have been killed just before.
	if steps := r.loop.Optimizer.Steps(); err == nil || errors.Is(err, context.Canceled) && steps > first {
		if err := r.save(ctx, steps > first); err != nil {
			return err
		}
	}
	if err != nil || r.sample == "" {
		return cmp.Or(err, r.closed)
	}
	return r.printf("sample:\n%s", r.sample)
}

// save writes the model, which has been checked if its checkpoint was written just now.
func (r *run) save(ctx context.Context, checked bool) error {
	step := r.loop.Optimizer.Steps()
	if r.loop.OutOfPatience() {
		r.logf("stopping early, since %s did not beat the best", english.Plural(r.Train.Patience, "validation", ""))
	}
	if r.Train.ModelStep == "best" {
		best, err := r.loop.RestoreBest()
		if err != nil {
			return err
		}
		if best > 0 && best != step {
			r.logf("taking the weights of step %d, which had the least validation loss", best)
			step = best
			r.takeSample(ctx, step)
		}
	}
	if !checked {
		if err := r.CheckModel(); err != nil {
			return err
		}
	}
	if err := r.Save(r.output.path(modelFolder), r.output.path(adapterFolder)); err != nil {
		return err
	}
	written := modelFolder
	if !r.Model.SaveMerged {
		written = adapterFolder
	}
	r.logf("wrote %s after %d steps", r.output.path(written), step)
	return nil
}

// takeSample only logs a fault, which is no reason to lose the training.
func (r *run) takeSample(ctx context.Context, step int) {
	text, err := r.Sample(ctx)
	if err == nil && text != "" {
		err = r.output.saveSample(step, text)
	}
	if err != nil && ctx.Err() == nil {
		r.logf("%v", err)
	}
	r.sample = text
}

func (r *run) describe() {
	size, where := 0, "no device"
	for _, p := range nn.Params(r.loop.Model) {
		if p.Trainable() {
			size, where = size+p.Value().Size(), p.Value().Device().String()
		}
	}
	if r.group != nil {
		where += fmt.Sprintf(", in %d processes of %s", r.group.Size(), english.Plural(runtime.GOMAXPROCS(0), "thread", ""))
	}
	examples := humanize.Comma(int64(r.Training.Len())) + " examples"
	if r.Data.SeqLen > 0 {
		examples += fmt.Sprintf(" of up to %d tokens", r.Data.SeqLen)
	}
	r.logf("training %s parameters on %s, from %s", humanize.Comma(int64(size)), where, examples)
}

func (r *run) report(m record, validation *train.Report, perStep time.Duration) {
	steps := r.Steps()
	left := (perStep * time.Duration(steps-m.Step)).Round(time.Second)
	r.progress(fmt.Sprintf("step %d/%d  loss %.4f  %.0f %s/s  %v left", m.Step, steps, m.Loss, m.TokensPerSec, r.Unit(), left),
		int64(m.Step), int64(steps))
	if validation == nil {
		return
	}
	_ = r.printf("validation loss after step %d: %.4f%s\n", m.Step, validation.Loss, listMetrics(*validation)) // the console remembers that it is closed
}
