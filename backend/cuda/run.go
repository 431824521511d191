package cuda

import (
	"cmp"
	"runtime"
	"slices"
	"sort"
	"time"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/fault"
)

// A run is where everything is in one execution. It has two parts: up to the first write
// to a variable, and the rest. The host waits between them, to learn that no index was out of range.
type run struct {
	*device
	program   *program
	buffers   []*buffer        // behind each port
	homes     []nvidia.Address // of each port
	addresses []nvidia.Address // that launches use for each port: its home, or a place in the staging area

	header, arena, scratch, staging nvidia.Address

	replaying bool
	fetched   []int // the ports whose contents follow the fault record in the device's inbox
	awaited   int   // exchanges
}

// A faultRecord is the kernels' record of an index out of range. The scalars follow
// it, so that one copy clears it and sets them.
type faultRecord struct {
	step  uint64 // counted from 1
	index int64
}

const (
	faultWords = 2
	inboxWords = faultWords + 8
)

func (p *program) Run(args engine.Args) (finished int, err error) {
	defer runtime.KeepAlive(p)
	err = p.device.use(func() error {
		r := &run{device: p.device, program: p}
		if err := r.settle(); err != nil {
			return err
		}
		if err := r.prepare(args); err != nil {
			return err
		}
		r.outdate()
		if args.AfterStep != nil {
			finished, err = r.stepByStep(args)
			return err
		}
		if err := r.start(); err != nil {
			finished = p.split
			return err
		}
		if args.Deferred && len(p.exchanges) == 0 {
			r.pending, finished = r, len(p.commands)
			return nil
		}
		finished, err = r.finish()
		return err
	})
	return finished, err
}

// settle finishes the deferred run, if there is one. If that fails, so does reading its results.
func (d *device) settle() error {
	r := d.pending
	if r == nil {
		return nil
	}
	d.pending = nil
	_, err := r.finish()
	for i, port := range r.program.ports {
		if err != nil && port.lastWrite >= 0 && port.lastWrite < r.program.split {
			r.buffers[i].err = err
		}
	}
	return err
}

// prepare finds the ports, lays the run out in the device's one workspace, and writes the header.
func (r *run) prepare(args engine.Args) (err error) {
	p := r.program
	for _, port := range p.ports {
		b, offset := args.Bindings[port.binding].Buffer.(*buffer), args.Bindings[port.binding].Offset
		if port.rounded {
			if b, err = b.roundedCopy(); err != nil {
				return err
			}
			offset /= 2
		}
		r.buffers, r.homes = append(r.buffers, b), append(r.homes, b.place(offset, port.bytes))
	}
	if len(p.exchanges) > 0 {
		if err := r.connect(args.Group, len(p.exchanges)); err != nil {
			return err
		}
	}
	r.replaying = p.replay.observe(r) && args.AfterStep == nil && r.timer == nil

	header := append(make([]dtype.Scalar, faultWords), args.Scalars...)
	arena := aligned(8 * len(header))
	scratch := arena + aligned(p.plan.ArenaBytes)
	staging := scratch + p.ScratchBytes
	w, err := r.reserve(staging + p.replay.stagingBytes)
	if err != nil {
		return err
	}
	r.header, r.arena, r.scratch, r.staging = w.address, w.place(arena, 0), w.place(scratch, 0), w.place(staging, 0)
	return cmp.Or(r.upload(r.header, dtype.Bytes(header)), r.stageIn())
}

// reserve returns the workspace, with at least that many bytes.
func (d *device) reserve(bytes int) (_ *buffer, err error) {
	if d.workspace == nil || d.workspace.bytes < bytes {
		if d.workspace != nil {
			d.workspace.free()
		}
		d.workspace, err = d.memory.alloc(max(bytes, maxPooled+1))
	}
	return d.workspace, err
}

func (r *run) slotAddress(slot int) nvidia.Address {
	switch slot {
	case kernels.ScratchSlot:
		return r.scratch
	case kernels.LayoutSlot:
		return r.program.layoutTable.address
	case kernels.FaultSlot:
		return r.header
	}
	if port, ok := r.program.portOf(slot); ok {
		return r.addresses[port]
	}
	if s := r.program.plan.Slots[slot]; s.Place != plan.Scalars {
		return r.arena + nvidia.Address(s.Index)
	}
	return r.header + 8*faultWords
}

func (r *run) address(o plan.Operand) nvidia.Address {
	return r.slotAddress(o.Slot) + nvidia.Address(o.Offset*o.DType.Size())
}

// resolve returns a launch's parameters, with the addresses of this run.
func (r *run) resolve(params kernels.Params) []uint64 {
	for _, place := range params.Places {
		params.Words[place.Word] = uint64(r.address(place.Operand))
	}
	return params.Words
}

// enqueue leaves no exchange running on its own, as the end of a graph requires.
func (r *run) enqueue(first, end int) error {
	r.awaited = sort.SearchInts(r.program.exchanges, first)
	for step := first; step < end; step++ {
		for i, c := range r.program.commands[step] {
			if err := r.timer.around(r, &r.program.Steps[step][i], c); err != nil {
				return err
			}
		}
	}
	return r.await(sort.SearchInts(r.program.exchanges, end))
}

func (r *run) launchPart(part, first, end int) error {
	if r.replaying && first < end {
		return r.program.replay.launch(r, part, first, end)
	}
	return r.enqueue(first, end)
}

// start launches the first part. If the host must wait for that, it also fetches the scalar
// results, such as a loss, so that reading them will not wait for the second.
func (r *run) start() error {
	p, end := r.program, r.program.split
	if err := r.launchPart(0, 0, end); err != nil || !p.checks(0, end) {
		return err
	}
	err := r.fetch(0, r.header, 8*faultWords)
	for i, port := range p.ports {
		word := faultWords + len(r.fetched)
		if port.lastWrite >= 0 && port.lastWrite < end && port.bytes <= 8 && port.bytes == r.buffers[i].bytes && word < inboxWords {
			err, r.fetched = cmp.Or(err, r.fetch(word, r.addresses[i], port.bytes)), append(r.fetched, i)
		}
	}
	return err
}

// fetch starts a copy to a word of the inbox.
func (d *device) fetch(word int, src nvidia.Address, bytes int) error {
	return d.driver.Check("copying from the GPU", d.driver.ToHost(&d.inbox[8*word], src, uint64(bytes), d.stream))
}

// finish waits for the first part's checks, and launches the second. It returns how many steps have been launched.
func (r *run) finish() (int, error) {
	p, first, end := r.program, r.program.split, len(r.program.commands)
	if p.checks(0, first) {
		if err := r.awaitFault(); err != nil {
			return r.faultyStep(first), err
		}
	}
	for word, i := range r.fetched {
		r.buffers[i].known = slices.Clone(r.inbox[8*(faultWords+word):][:p.ports[i].bytes])
	}
	err := r.launchPart(1, first, end)
	if err == nil && (p.checks(first, end) || len(p.exchanges) > 0 || r.timer != nil) {
		err = cmp.Or(r.fetch(0, r.header, 8*faultWords), r.awaitFault(), r.timer.collect(r.device))
	}
	if err != nil {
		return end, err
	}
	return end, r.conclude()
}

// outdate forgets what is known of the buffers that the run writes.
func (r *run) outdate() {
	for i, port := range r.program.ports {
		if port.lastWrite >= 0 {
			r.buffers[i].changed()
		}
	}
}

// conclude follows a run's last step.
func (r *run) conclude() error {
	for i, port := range r.program.ports {
		if port.rounded && port.lastWrite >= 0 {
			r.buffers[i].stale = false
		}
	}
	return r.stageOut()
}

// awaitFault returns once the stream is idle, with the fault that has been fetched, if there is one.
func (r *run) awaitFault() error {
	if err := r.synchronize(); err != nil {
		return err
	}
	record := dtype.View[faultRecord](r.inbox)[0]
	if record.step == 0 {
		return nil
	}
	found := r.program.Faults[int(record.step)-1]
	found.Index = record.index
	return fault.OfIndex(&found)
}

// faultyStep returns the step that awaitFault has found at fault, or else end.
func (r *run) faultyStep(end int) int {
	if step := dtype.View[faultRecord](r.inbox)[0].step; step > 0 && step <= uint64(end) {
		return int(step) - 1
	}
	return end
}

func (r *run) stepByStep(args engine.Args) (int, error) {
	read := func(slot int) ([]byte, error) {
		memory := make([]byte, r.program.plan.Slots[slot].Bytes)
		return memory, r.download(memory, r.slotAddress(slot))
	}
	for i := range r.program.commands {
		start := time.Now()
		if err := cmp.Or(r.enqueue(i, i+1), r.fetch(0, r.header, 8*faultWords), r.awaitFault()); err != nil {
			return i, err
		}
		if err := args.AfterStep(i, time.Since(start), read); err != nil {
			return i + 1, err
		}
	}
	return len(r.program.commands), r.conclude()
}
