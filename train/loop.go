// Package train is the training loop, for any model and loss. The train command,
// which is package cli, drives it from a config file.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

// A LossFunc returns the mean loss of a batch, and the number of examples or
// tokens that it is the mean of.
type LossFunc[B any] func(batch B) (loss *tensor.Tensor, count int)

// A Loop trains a model on batches of type B.
//
// If the optimizer has Processes, each of them runs the loop on its own share of
// the batches. They start from the first one's model, all see the same metrics,
// and the first writes the checkpoints, to a folder that all can read.
type Loop[B any] struct {
	Model     nn.Module
	Loss      LossFunc[B]
	Optimizer *optim.Optimizer

	// Batches must yield enough for all the steps.
	Batches iter.Seq2[B, error]
	// Steps is the optimizer's number of updates at which the loop ends.
	Steps int
	// GradAccum is the number of batches in one update; 0 means 1.
	GradAccum int

	// Validation, if not nil, is ranged over after the last step and, unless
	// EvalEvery is 0, after every EvalEvery steps.
	Validation iter.Seq2[B, error]
	EvalEvery  int
	// Score, if not nil, stands in for Loss in validation, to measure more than the loss.
	Score func(batch B) Score

	// Checkpoints, if not nil, has the loop save its state, for Resume.
	Checkpoints *Checkpoints

	// OnStep, if not nil, is called after each step, before any checkpoint. An error ends the loop.
	// If the step's validation was interrupted, a resumed loop makes it and reports that step again.
	OnStep func(Metrics) error

	unvalidated *Metrics // the last step, if its validation is yet to be made
}

// Metrics describes one update.
type Metrics struct {
	Step       int           // counted from 1
	Loss       float64       // before the update
	Count      int           // of the examples or tokens that it is the mean of
	GradNorm   float64       // before clipping; 0 unless the optimizer's ClipNorm is set
	Duration   time.Duration // of loading, forward, backward and update
	ValLoss    *float64      // after the update, if it was measured
	Validation *Report       // all that was measured then
}

// Run trains until Steps, a fault, a loss that is not finite, or the end of ctx.
// It leaves the model in evaluation mode.
func (l *Loop[B]) Run(ctx context.Context) error {
	if l.Loss == nil || l.Optimizer == nil || l.Batches == nil {
		return errors.New("a loop needs a Loss, an Optimizer and Batches")
	}
	next, done := iter.Pull2(l.Batches)
	defer done()
	nn.SetTraining(l.Model, true)
	defer nn.SetTraining(l.Model, false)
	if err := l.join(); err != nil {
		return err
	}
	tensor.SharedRNG().SetPart(l.Optimizer.Processes.Rank())
	defer tensor.SharedRNG().SetPart(0)
	var err error
	interruption := stopped(ctx, l.Optimizer.Processes)
	for err == nil && (l.unvalidated != nil || l.Optimizer.Steps() < l.Steps) {
		if interruption != nil {
			return interruption
		}
		m := l.unvalidated
		if m == nil {
			step := l.Optimizer.Steps() + 1
			m, err = l.step(next)
			if err != nil {
				return fmt.Errorf("step %d: %w", step, err)
			}
		}
		interruption, err = l.finish(ctx, *m)
	}
	return err
}

func (l *Loop[B]) due(step, every int) bool { return step == l.Steps || every > 0 && step%every == 0 }

// finish validates, reports and saves after a step, as each is due.
func (l *Loop[B]) finish(ctx context.Context, m Metrics) (interruption, err error) {
	resumed := l.unvalidated != nil
	l.unvalidated = nil
	if l.Validation != nil && (resumed || l.due(m.Step, l.EvalEvery)) {
		switch report, err := l.validate(ctx); {
		case err == nil:
			m.ValLoss, m.Validation = &report.Loss, &report
		case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
			l.unvalidated, interruption = &m, err
		default:
			return nil, fmt.Errorf("validation after step %d: %w", m.Step, err)
		}
		nn.SetTraining(l.Model, true)
	}
	if l.OnStep != nil {
		if err := l.OnStep(m); err != nil {
			return nil, err
		}
	}
	interruption = cmp.Or(interruption, stopped(ctx, l.Optimizer.Processes))
	if l.Checkpoints != nil && (interruption != nil || resumed || l.due(m.Step, l.Checkpoints.Every)) {
		err = l.save(m.ValLoss)
	}
	return interruption, err
}

func (l *Loop[B]) step(next func() (B, error, bool)) (*Metrics, error) {
	m, start, passes := new(Metrics), time.Now(), max(l.GradAccum, 1)
	var total totals
	for pass := 1; pass <= passes; pass++ {
		batch, err, ok := next()
		if !ok {
			err = errors.New("the batches ran out")
		}
		if err != nil {
			return m, err
		}
		loss, count := l.Loss(batch)
		count = max(count, 0)
		switch {
		case pass == passes:
			err = l.Optimizer.StepWith(loss, float64(count))
		case count > 0:
			err = l.Optimizer.Accumulate(loss, float64(count))
		}
		if err != nil {
			return m, err
		}
		if err := total.add(Score{Loss: loss, Count: count}); err != nil {
			return m, err
		}
	}
	mean, err := total.mean(l.Optimizer.Processes)
	m.Loss, m.Count = mean.Loss, mean.Count
	if norm := l.Optimizer.GradNorm(); err == nil && norm != nil {
		m.GradNorm, err = tensor.Item[float64](norm)
		err = cmp.Or(err, checkFinite("gradient norm", m.GradNorm))
	}
	m.Step, m.Duration = l.Optimizer.Steps(), time.Since(start)
	return m, err
}
