package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Score is how a model does on one batch.
type Score struct {
	// Loss is the mean over Count examples or tokens.
	Loss  *tensor.Tensor
	Count int
	// Weight, if not 0, is the sum of their weights, in a weighted mean.
	Weight float64
	// Metrics are means over the same, by name, such as "accuracy". Training computes them only with StepMetrics.
	Metrics map[string]*tensor.Tensor
}

// A Report is the mean of the scores of many batches.
type Report struct {
	Loss    float64
	Count   int
	Metrics map[string]float64
	// Confusion is nil, unless a task's Judge gives one.
	Confusion *Confusion `json:"-"`
}

// A Confusion counts, for each true label, how often each was predicted.
type Confusion struct {
	Labels []string
	Counts [][]int
}

func (s Score) weight() float64 { return cmp.Or(s.Weight, float64(max(s.Count, 0))) }

func (f LossFunc[B]) score(batch B) Score {
	loss, count := f(batch)
	return Score{Loss: loss, Count: count}
}

// Evaluate puts the model in evaluation mode, and returns the mean loss over all
// the batches and the count that it is the mean of. If processes is not nil, each
// of them scores its own batches, and all get the result of the whole.
func Evaluate[B any](ctx context.Context, model nn.Module, loss LossFunc[B], batches iter.Seq2[B, error], processes *dist.Group) (mean float64, count int, err error) {
	report, err := measure(ctx, model, loss.score, batches, processes)
	return report.Loss, report.Count, err
}

// Validate returns the mean loss of Validation, and leaves the model in evaluation mode.
func (l *Loop[B]) Validate(ctx context.Context) (float64, error) {
	report, err := l.validate(ctx)
	return report.Loss, err
}

func (l *Loop[B]) validates() bool { return l.Validation != nil || l.Measure != nil }

func (l *Loop[B]) validate(ctx context.Context) (Report, error) {
	if l.Loss == nil || l.Optimizer == nil || !l.validates() {
		return Report{}, errors.New("validating needs a Loss, an Optimizer and Validation")
	}
	if err := l.copyFirst(func(v nn.NamedVariable) bool { return v.Buffer }); err != nil { // running statistics drift apart
		return Report{}, err
	}
	if l.Measure != nil {
		nn.SetTraining(l.Model, false)
		report, err := l.Measure(ctx)
		return report, cmp.Or(err, report.checkFinite())
	}
	score := l.Score
	if score == nil {
		score = l.Loss.score
	}
	return measure(ctx, l.Model, score, l.Validation, l.Optimizer.Processes)
}

// measure stops after the current batch once ctx ends, and then fails in every process.
func measure[B any](ctx context.Context, model nn.Module, score func(B) Score, batches iter.Seq2[B, error], processes *dist.Group) (Report, error) {
	nn.SetTraining(model, false)
	var total totals
	for batch, err := range batches {
		if ctx.Err() != nil {
			break
		}
		if err == nil {
			err = total.add(score(batch))
		}
		if err != nil {
			return Report{}, err
		}
	}
	if err := stopped(ctx, processes); err != nil {
		return Report{}, err
	}
	if err := total.shareNames(processes); err != nil {
		return Report{}, err
	}
	return total.mean(processes)
}

// totals are sums of scores, each times its weight.
type totals struct {
	count, weight, loss float64
	names               []string
	metrics             []float64
}

func (t *totals) add(s Score) error {
	if s.Count <= 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(s.Metrics))
	if t.count == 0 {
		t.names, t.metrics = names, make([]float64, len(names))
	} else if !slices.Equal(names, t.names) {
		return fmt.Errorf("one batch has the metrics %q, and another %q", t.names, names)
	}
	if err := tensor.Eval(append(slices.Collect(maps.Values(s.Metrics)), s.Loss)...); err != nil {
		return err
	}
	weight := s.weight()
	for i, name := range names {
		value, err := tensor.Item[float64](s.Metrics[name])
		if err != nil {
			return err
		}
		t.metrics[i] += value * weight
	}
	loss, err := tensor.Item[float64](s.Loss)
	t.loss, t.weight, t.count = t.loss+loss*weight, t.weight+weight, t.count+float64(s.Count)
	return err
}

// shareNames tells a process that got no batch what the others measured.
func (t *totals) shareNames(processes *dist.Group) error {
	all, err := (*peers.Group)(processes).Gather(strings.Join(t.names, "\n"))
	if err != nil {
		return err
	}
	if names := slices.Max(all); t.count == 0 && names != "" {
		t.names = strings.Split(names, "\n")
		t.metrics = make([]float64, len(t.names))
	}
	return nil
}

// mean returns that of all the processes.
func (t *totals) mean(processes *dist.Group) (Report, error) {
	sums := append([]float64{t.loss, t.weight, t.count}, t.metrics...)
	if err := (*peers.Group)(processes).Sum(sums); err != nil {
		return Report{}, err
	}
	loss, weight, count, metrics := sums[0], sums[1], sums[2], sums[3:]
	if count == 0 {
		return Report{}, errors.New("there is nothing to score")
	}
	report := Report{Loss: loss / weight, Count: int(count), Metrics: make(map[string]float64)}
	for i, name := range t.names {
		report.Metrics[name] = metrics[i] / weight
	}
	return report, report.checkFinite()
}

func (r Report) checkFinite() error {
	err := checkFinite("loss", r.Loss)
	for _, name := range slices.Sorted(maps.Keys(r.Metrics)) {
		err = cmp.Or(err, checkFinite(name, r.Metrics[name]))
	}
	return err
}

func checkFinite(what string, x float64) error {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Errorf("the %s is %v; if training diverged, lower the learning rate", what, x)
	}
	return nil
}
