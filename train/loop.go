// Package train is the training loop, for any model and loss. The train command,
// which is package cli, drives it from a config file.
package train

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

// A LossFunc returns the mean loss of a batch, and the number of examples or
// tokens that it is the mean of.
type LossFunc[B any] func(batch B) (loss *tensor.Tensor, count int)

// A Loop trains a model on batches of type B.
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
	stopped := ctx.Err()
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
		if stopped = ctx.Err(); l.Checkpoints != nil && (stopped != nil || l.due(step, l.Checkpoints.Every)) {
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
		loss, _, err := Evaluate(ctx, l.Model, l.Loss, l.Validation)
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
	start := time.Now()
	var mean weightedMean
	for range max(l.GradAccum, 1) {
		batch, err, ok := next()
		if !ok {
			err = errors.New("the batches ran out")
		}
		if err != nil {
			return m, err
		}
		loss, count := l.Loss(batch)
		switch {
		case count <= 0:
			continue
		case l.GradAccum > 1:
			err = l.Optimizer.Accumulate(loss, float64(count))
		default:
			err = l.Optimizer.Minimize(loss)
		}
		if err != nil {
			return m, err
		}
		if err := mean.add(loss, count); err != nil {
			return m, err
		}
	}
	if m.Loss, err = mean.value(); err == nil && l.GradAccum > 1 {
		err = l.Optimizer.Step()
	}
	if norm := l.Optimizer.GradNorm(); err == nil && norm != nil {
		if m.GradNorm, err = tensor.Item[float64](norm); err == nil {
			err = checkFinite("gradient norm", m.GradNorm)
		}
	}
	m.Step, m.Count, m.Duration = l.Optimizer.Steps(), mean.count, time.Since(start)
	return m, err
}

// Evaluate puts the model in evaluation mode, and returns the mean loss over all
// the batches and the count that it is the mean of.
func Evaluate[B any](ctx context.Context, model nn.Module, loss LossFunc[B], batches iter.Seq2[B, error]) (float64, int, error) {
	nn.SetTraining(model, false)
	var mean weightedMean
	for batch, err := range batches {
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if err := mean.add(loss(batch)); err != nil {
			return 0, 0, err
		}
	}
	value, err := mean.value()
	return value, mean.count, err
}

type weightedMean struct {
	sum   float64
	count int
}

func (m *weightedMean) add(loss *tensor.Tensor, count int) error {
	if count <= 0 {
		return nil
	}
	value, err := tensor.Item[float64](loss)
	m.sum, m.count = m.sum+value*float64(count), m.count+count
	return err
}

func (m *weightedMean) value() (float64, error) {
	if m.count == 0 {
		return 0, errors.New("there is nothing to score")
	}
	mean := m.sum / float64(m.count)
	return mean, checkFinite("loss", mean)
}

func checkFinite(what string, x float64) error {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Errorf("the %s is %v; if training diverged, lower the learning rate", what, x)
	}
	return nil
}
