package cuda

import (
	"cmp"
	"runtime"
	"sort"
	"time"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/engine"
	"github.com/scree-ml/scree/internal/plan"
)

type program struct {
	device       *device
	plan         *plan.Plan
	commands     [][]command                // for each step
	faults       map[int]backend.IndexError // what each step that checks indices would report
	layoutTable  *buffer
	scratchBytes int
	exchanges    []int // the steps that start one
	replay       *replay
}

func newProgram(d *device, p *plan.Plan) *program {
	prog := &program{device: d, plan: p, commands: make([][]command, len(p.Steps)), faults: make(map[int]backend.IndexError)}
	replay := newReplay(p)
	prog.replay = replay
	releaseWith(d, prog, func() { replay.discard(d) })
	return prog
}

// A fault is the kernels' record of an index out of range. The scalars follow
// it, so that one copy clears it and sets them.
type fault struct {
	step  uint64 // counted from 1
	index int64
}

const faultWords = 2

// A run is where everything is in one execution.
type run struct {
	*device
	program                         *program
	bindings                        []nvidia.Address
	header, arena, scratch, staging nvidia.Address
	awaited                         int // exchanges
}

func (r *run) slotAddress(slot int) nvidia.Address {
	switch slot {
	case scratchSlot:
		return r.scratch
	case layoutSlot:
		return r.program.layoutTable.address
	case faultSlot:
		return r.header
	}
	switch s := r.program.plan.Slots[slot]; s.Place {
	case plan.Bound:
		return r.bindings[s.Index]
	case plan.Scalars:
		return r.header + 8*faultWords
	default:
		return r.arena + nvidia.Address(s.Index)
	}
}

func (r *run) address(o operand) nvidia.Address {
	return r.slotAddress(o.Slot) + nvidia.Address(o.Offset*o.DType.Size())
}

func (p *program) Run(args engine.Args) (finished int, err error) {
	defer runtime.KeepAlive(args.Bindings)
	defer runtime.KeepAlive(p)
	err = p.device.use(func() error {
		r := &run{device: p.device, program: p}
		for i, b := range args.Bindings {
			r.bindings = append(r.bindings, b.Buffer.(*buffer).place(b.Offset, p.plan.Bindings[i]))
		}
		if len(p.exchanges) > 0 {
			if err := r.connect(args.Group, len(p.exchanges)); err != nil {
				return err
			}
		}
		replaying := args.AfterStep == nil && p.replay.observe(r)
		if err := r.prepare(append(make([]dtype.Scalar, faultWords), args.Scalars...)); err != nil {
			return err
		}
		switch {
		case args.AfterStep != nil:
			finished, err = r.stepByStep(args)
		case replaying:
			finished, err = p.replay.run(r)
		default:
			finished, err = r.inTwoParts(func(_, first, end int) error { return r.enqueue(first, end) })
		}
		return err
	})
	return finished, err
}

// prepare lays the run out in the device's one workspace, and writes the header.
func (r *run) prepare(header []dtype.Scalar) (err error) {
	p := r.program
	arena := aligned(8 * len(header))
	scratch := arena + aligned(p.plan.ArenaBytes)
	staging := scratch + p.scratchBytes
	if bytes := staging + p.replay.stagingBytes; r.workspace == nil || r.workspace.bytes < bytes {
		if r.workspace != nil {
			r.workspace.free()
		}
		if r.workspace, err = r.memory.alloc(bytes); err != nil {
			return err
		}
	}
	w := r.workspace
	r.header, r.arena, r.scratch, r.staging = w.address, w.place(arena, 0), w.place(scratch, 0), w.place(staging, 0)
	return r.upload(r.header, dtype.Bytes(header))
}

// enqueue leaves no exchange running on its own, as the end of a graph requires.
func (r *run) enqueue(first, end int) error {
	r.awaited = sort.SearchInts(r.program.exchanges, first)
	for _, commands := range r.program.commands[first:end] {
		for _, c := range commands {
			if err := c(r); err != nil {
				return err
			}
		}
	}
	return r.await(sort.SearchInts(r.program.exchanges, end))
}

// inTwoParts waits for the indices to be checked before any variable is written.
func (r *run) inTwoParts(start func(part, first, end int) error) (finished int, err error) {
	p := r.program.plan
	for part, end := range []int{p.FirstUpdate, len(p.Steps)} {
		if end == finished {
			continue
		}
		if err := cmp.Or(start(part, finished, end), r.wait()); err != nil {
			return end, err
		}
		finished = end
	}
	return finished, nil
}

// wait returns once the stream is idle, with any fault that it met.
func (r *run) wait() error {
	if len(r.program.faults) == 0 {
		return r.synchronize()
	}
	record := make([]fault, 1)
	if err := r.download(dtype.Bytes(record), r.header); err != nil || record[0].step == 0 {
		return err
	}
	found := r.program.faults[int(record[0].step)-1]
	found.Index = record[0].index
	return &found
}

func (r *run) stepByStep(args engine.Args) (int, error) {
	read := func(slot int) ([]byte, error) {
		memory := make([]byte, r.program.plan.Slots[slot].Bytes)
		return memory, r.download(memory, r.slotAddress(slot))
	}
	for i := range r.program.commands {
		start := time.Now()
		if err := cmp.Or(r.enqueue(i, i+1), r.wait()); err != nil {
			return i, err
		}
		if err := args.AfterStep(i, time.Since(start), read); err != nil {
			return i + 1, err
		}
	}
	return len(r.program.commands), nil
}
