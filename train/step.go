package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/tensor"
)

// A stepper makes a loop's updates.
type stepper[B any] struct {
	*Loop[B]
	next func() (B, error, bool)
}

// An update has been given to the device, which may still be working on it.
type update struct {
	step   int
	start  time.Time
	scores []Score
	norm   *tensor.Tensor // or nil
}

// advance makes a step and returns its metrics. With Overlap it goes on to the next step
// that the loop must stop after, and reports those before it to OnStep.
func (s stepper[B]) advance(ctx context.Context) (*Metrics, error) {
	u, err := s.begin()
	for err == nil && s.overlaps(u.step) && ctx.Err() == nil {
		previous := u
		u, err = s.begin()
		m, earlier := s.await(previous)
		u.start = time.Now() // steps that overlap do not count the same time twice
		if earlier == nil && s.OnStep != nil {
			earlier = s.OnStep(*m)
		}
		err = cmp.Or(earlier, err)
	}
	if err != nil {
		return nil, err
	}
	return s.await(u)
}

// overlaps reports whether the step after this one may begin before it has ended.
func (s stepper[B]) overlaps(step int) bool {
	pauses := step >= s.Steps || s.validates() && s.due(step, s.EvalEvery) || s.Checkpoints != nil && s.due(step, s.Checkpoints.Every)
	return s.Overlap && s.Optimizer.Processes == nil && !pauses
}

func (s stepper[B]) begin() (*update, error) {
	u, passes := &update{step: s.Optimizer.Steps() + 1, start: time.Now()}, max(s.GradAccum, 1)
	for pass := 1; pass <= passes; pass++ {
		batch, err, ok := s.next()
		if !ok {
			err = errors.New("the batches ran out")
		}
		if err == nil {
			err = s.learn(u, batch, pass == passes)
		}
		if err != nil {
			return u, u.blame(err)
		}
	}
	u.norm = s.Optimizer.GradNorm()
	return u, nil
}

func (s stepper[B]) learn(u *update, batch B, last bool) error {
	score := s.Loss.score
	if (s.StepMetrics || s.Weighted) && s.Score != nil {
		score = s.Score
	}
	result := score(batch)
	if !s.StepMetrics {
		result.Metrics = nil
	}
	u.scores = append(u.scores, result)
	var metrics []*tensor.Tensor
	for _, name := range slices.Sorted(maps.Keys(result.Metrics)) {
		metrics = append(metrics, result.Metrics[name])
	}
	if result.Count > 0 && result.Loss != nil && s.Overlap {
		for _, output := range append(metrics, result.Loss) {
			(*graph.Node)(output).Defer()
		}
	}
	switch {
	case last:
		return s.Optimizer.StepWith(result.Loss, result.weight(), metrics...)
	case result.Count > 0:
		return s.Optimizer.Accumulate(result.Loss, result.weight(), metrics...)
	}
	return nil
}

// await reads an update's results.
func (s stepper[B]) await(u *update) (*Metrics, error) {
	var total totals
	for _, score := range u.scores {
		if err := total.add(score); err != nil {
			return nil, u.blame(err)
		}
	}
	if s.StepMetrics {
		if err := total.shareNames(s.Optimizer.Processes); err != nil {
			return nil, u.blame(err)
		}
	}
	mean, err := total.mean(s.Optimizer.Processes)
	m := &Metrics{Step: u.step, Loss: mean.Loss, Count: mean.Count}
	if s.StepMetrics {
		m.Training = &mean
	}
	if err == nil && u.norm != nil {
		m.GradNorm, err = tensor.Item[float64](u.norm)
		err = cmp.Or(err, checkFinite("gradient norm", m.GradNorm))
	}
	if err != nil {
		return nil, u.blame(err)
	}
	m.Duration = time.Since(u.start)
	return m, nil
}

func (u *update) blame(err error) error { return fmt.Errorf("step %d: %w", u.step, err) }
