// Package train is the training loop, for any model and loss. The train command,
// which is package cli, drives it from a config file.
package train

import (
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

	// Checkpoints, if not nil, has the loop save its state, for Resume.
	Checkpoints *Checkpoints

	// OnStep, if not nil, is called after each step, before any checkpoint. An error ends the loop.
	OnStep func(Metrics) error
}

// Metrics describes one update.
type Metrics struct {
	Step     int           // counted from 1
	Loss     float64       // before the update
	Count    int           // of the examples or tokens that it is the mean of
	GradNorm float64       // before clipping; 0 unless the optimizer's ClipNorm is set
	Duration time.Duration // of loading, forward, backward and update
	ValLoss  *float64      // after the update, if it was measured
}

// Run trains until Steps, a fault, a loss that is not finite, or the end of ctx.
// It leaves the model in evaluation mode.
func (l *Loop[B]) Run(ctx context.Context) error {
	if l.Loss == nil || l.Optimizer == nil || l.Batches == nil {
		return errors.New("a loop needs a Loss, an Optimizer and Batches")
	}
	next, stop := iter.Pull2(l.Batches)
	defer stop()
	nn.SetTraining(l.Model, true)
	defer nn.SetTraining(l.Model, false)
	if err := l.join(); err != nil {
		return err
	}
	tensor.SharedRNG().SetPart(l.Optimizer.Processes.Rank())
	defer tensor.SharedRNG().SetPart(0)
	stopped := l.stopped(ctx)
	for step := l.Optimizer.Steps() + 1; step <= l.Steps; step++ {
		if stopped != nil {
			return stopped
		}
		m, err := l.step(next)
		if err != nil {
			return fmt.Errorf("step %d: %w", step, err)
		}
		if err := l.report(context.WithoutCancel(ctx), &m); err != nil { // so that resuming misses nothing
			return err
		}
		if stopped = l.stopped(ctx); l.Checkpoints != nil && (stopped != nil || l.due(step, l.Checkpoints.Every)) {
			if err := l.save(m.ValLoss); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Loop[B]) due(step, every int) bool { return step == l.Steps || every > 0 && step%every == 0 }

// report validates, if that is due, and calls OnStep.
func (l *Loop[B]) report(ctx context.Context, m *Metrics) error {
	if l.Validation != nil && l.due(m.Step, l.EvalEvery) {
		loss, err := l.Validate(ctx)
		if err != nil {
			return fmt.Errorf("validation after step %d: %w", m.Step, err)
		}
		m.ValLoss = &loss
		nn.SetTraining(l.Model, true)
	}
	if l.OnStep == nil {
		return nil
	}
	return l.OnStep(*m)
}

func (l *Loop[B]) step(next func() (B, error, bool)) (m Metrics, err error) {
	start, passes := time.Now(), max(l.GradAccum, 1)
	var mean weightedMean
	for pass := 1; pass <= passes; pass++ {
		batch, err, ok := next()
		if !ok {
			err = errors.New("the batches ran out")
		}
		if err != nil {
			return m, err
		}
		loss, count := l.Loss(batch)
		switch count = max(count, 0); {
		case pass == passes:
			err = l.Optimizer.StepWith(loss, float64(count))
		case count > 0:
			err = l.Optimizer.Accumulate(loss, float64(count))
		}
		if err != nil {
			return m, err
		}
		if err := mean.add(loss, count); err != nil {
			return m, err
		}
	}
	m.Loss, m.Count, err = mean.over(l.Optimizer.Processes)
	if norm := l.Optimizer.GradNorm(); err == nil && norm != nil {
		if m.GradNorm, err = tensor.Item[float64](norm); err == nil {
			err = checkFinite("gradient norm", m.GradNorm)
		}
	}
	m.Step, m.Duration = l.Optimizer.Steps(), time.Since(start)
	return m, err
}
