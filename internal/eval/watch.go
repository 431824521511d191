package eval

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// An Observer is told of every step that any goroutine runs.
type Observer func(p *plan.Plan, step int, elapsed time.Duration)

// A watch is the debugging aids that are turned on.
type watch struct {
	checkFinite bool
	observers   []*Observer
}

var (
	watching atomic.Pointer[watch]
	watchMu  sync.Mutex
)

func currentWatch() watch {
	if w := watching.Load(); w != nil {
		return *w
	}
	return watch{}
}

func changeWatch(change func(*watch)) {
	watchMu.Lock()
	defer watchMu.Unlock()
	w := currentWatch()
	w.observers = slices.Clone(w.observers)
	change(&w)
	watching.Store(&w)
}

// CheckFinite sets whether a step that produces NaN or Inf fails.
func CheckFinite(on bool) { changeWatch(func(w *watch) { w.checkFinite = on }) }

// Observe adds an observer until stop is called.
func Observe(o Observer) (stop func()) {
	changeWatch(func(w *watch) { w.observers = append(w.observers, &o) })
	return func() {
		changeWatch(func(w *watch) {
			w.observers = slices.DeleteFunc(w.observers, func(other *Observer) bool { return other == &o })
		})
	}
}

func (w watch) hook(p *plan.Plan) func(int, time.Duration, engine.SlotReader) error {
	if !w.checkFinite && len(w.observers) == 0 {
		return nil
	}
	return func(step int, elapsed time.Duration, read engine.SlotReader) error {
		for _, observe := range w.observers {
			(*observe)(p, step, elapsed)
		}
		if w.checkFinite {
			return checkStep(&p.Steps[step], read)
		}
		return nil
	}
}

// checkStep blames a step for any NaN in its results, and for an Inf that was
// not among its inputs: masks are often filled with -Inf on purpose.
func checkStep(step *plan.Step, read engine.SlotReader) error {
	nan, inf, err := scan(step.Out, read)
	if err != nil || !nan && !inf {
		return err
	}
	what := "NaN"
	if !nan {
		if _, given, err := scan(step.In, read); given || err != nil {
			return err
		}
		what = "Inf"
	}
	name := step.Name()
	if step.Origin != "" {
		name += " (in " + step.Origin + ")"
	}
	var shapes [][]int
	for _, in := range step.In {
		shapes = append(shapes, in.Shape)
	}
	return fmt.Errorf("%s: produced %s from inputs of shapes %v", name, what, shapes)
}

func scan(operands []plan.Operand, read engine.SlotReader) (nan, inf bool, err error) {
	for _, o := range operands {
		if !o.DType.IsFloat() {
			continue
		}
		memory, err := read(o.Slot)
		if err != nil {
			return false, false, err
		}
		view, size := o.Collapse(), o.DType.Size()
		element := make([]dtype.Scalar, 1)
		for i := range view.Size() {
			copy(dtype.Bytes(element)[:size], memory[view.At(i)*size:])
			x := element[0].Float(o.DType)
			nan, inf = nan || math.IsNaN(x), inf || math.IsInf(x, 0)
		}
	}
	return nan, inf, nil
}
