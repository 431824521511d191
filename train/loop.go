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

	// RNG, if not nil, takes the place of the shared generator, for the model's dropout and in checkpoints.
	// Loops in one process that each have their own do not disturb each other. Loss may draw from it too.
	RNG *tensor.RNG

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
	// StepMetrics has Score stand in for Loss in training too, and each step report its metrics.
	StepMetrics bool
	// Weighted has it stand in there only for the sake of its Weight.
	Weighted bool
	// Measure, if not nil, takes the place of Validation and Score. All processes must get the same result from it.
	Measure func(ctx context.Context) (Report, error)
	// Patience, if not 0, ends the loop after that many validations in a row that do not beat the best.
	Patience int

	// Checkpoints, if not nil, has the loop save its state, for Resume.
	Checkpoints *Checkpoints

	// OnStep, if not nil, is called after each step, before any checkpoint. An error ends the loop.
	// If the step's validation was interrupted, a resumed loop makes it and reports that step again.
	OnStep func(Metrics) error

	// Overlap has the host load the next batch and build its step while a GPU works on this one.
	// OnStep then hears of a step only once the next has begun, unless validation, a checkpoint or
	// the end follows it, and must leave the model alone until then. After a fault the weights are
	// sound, but the optimizer may have counted the failed step. A CPU gains nothing from it.
	Overlap bool

	unvalidated *Metrics // the last step, if its validation is yet to be made
	best        best
	frozenSum   *uint32 // the checksum of the frozen variables, once it is known
}

// best is the least validation loss so far, and how many validations have come since.
type best struct {
	Step  int     `json:"step"`
	Loss  float64 `json:"loss"`
	Since int     `json:"since"`
}

func (b *best) note(step int, loss float64) {
	if b.Since++; b.Step == 0 || loss < b.Loss {
		*b = best{Step: step, Loss: loss}
	}
}

// OutOfPatience reports whether the loop has ended early, or would at once.
func (l *Loop[B]) OutOfPatience() bool { return l.Patience > 0 && l.best.Since >= l.Patience }

// Metrics describes one update.
type Metrics struct {
	Step       int           // counted from 1
	Loss       float64       // before the update
	Count      int           // of the examples or tokens that it is the mean of
	GradNorm   float64       // before clipping; 0 unless the optimizer's ClipNorm is set
	Duration   time.Duration // of loading, forward, backward and update
	ValLoss    *float64      // after the update, if it was measured
	Validation *Report       // all that was measured then
	Training   *Report       `json:",omitempty"` // all that was measured of the update, with StepMetrics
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
	if l.RNG != nil {
		nn.SetRNG(l.Model, l.RNG)
	}
	l.RNG.SetPart(l.Optimizer.Processes.Rank())
	defer l.RNG.SetPart(0)
	var err error
	steps := stepper[B]{Loop: l, next: next}
	interruption := stopped(ctx, l.Optimizer.Processes)
	for err == nil && (l.unvalidated != nil || l.Optimizer.Steps() < l.Steps && !l.OutOfPatience()) {
		if interruption != nil {
			return interruption
		}
		m := l.unvalidated
		if m == nil {
			if m, err = steps.advance(ctx); err != nil {
				return err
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
	if l.validates() && (resumed || l.due(m.Step, l.EvalEvery)) {
		switch report, err := l.validate(ctx); {
		case err == nil:
			m.ValLoss, m.Validation = &report.Loss, &report
			l.best.note(m.Step, report.Loss)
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
	if c := l.Checkpoints; c != nil && (interruption != nil || resumed || l.due(m.Step, c.Every) || l.OutOfPatience() || c.Best && l.best.Step == m.Step) {
		err = l.save(m.ValLoss)
	}
	return interruption, err
}
