package cuda

import (
	"cmp"
	"time"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
)

// A timer measures each launch by events on the stream. A nil one does nothing.
type timer struct {
	costs    kernels.Costs
	launches []*kernels.Launch
	events   []nvidia.Handle // before and after each
}

// Time calls f, and returns what was launched meanwhile. Nothing is replayed as a graph during it.
func (d *device) Time(f func()) kernels.Costs {
	t := &timer{costs: make(kernels.Costs)}
	set := func(t *timer) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.timer = t
	}
	set(t)
	defer set(nil)
	f()
	return t.costs
}

func (t *timer) around(r *run, l *kernels.Launch, c command) error {
	if t == nil {
		return c(r)
	}
	var before, after nvidia.Handle
	if err := r.driver.Check("timing", cmp.Or(r.driver.CreateEvent(&before, 0), r.driver.CreateEvent(&after, 0))); err != nil {
		return err
	}
	t.launches, t.events = append(t.launches, l), append(t.events, before, after)
	return cmp.Or(r.driver.Check("timing", r.driver.Record(before, r.stream)), c(r), r.driver.Check("timing", r.driver.Record(after, r.stream)))
}

// collect reads the events, once the stream is idle.
func (t *timer) collect(d *device) error {
	if t == nil {
		return nil
	}
	var result nvidia.Result
	for i, l := range t.launches {
		var ms float32
		before, after := t.events[2*i], t.events[2*i+1]
		result = cmp.Or(result, d.driver.Elapsed(&ms, before, after), d.driver.DestroyEvent(before), d.driver.DestroyEvent(after))
		t.costs.Add(l, time.Duration(ms*1e6))
	}
	t.launches, t.events = nil, nil
	return d.driver.Check("timing", result)
}
