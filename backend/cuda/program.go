package cuda

import (
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A program is a plan's launches, ready to be put on the stream.
type program struct {
	*kernels.Program
	device      *device
	plan        *plan.Plan
	commands    [][]command // for each launch of each step
	layoutTable *buffer
	launches    int
	split       int   // the first step of a run's second part
	exchanges   []int // the steps that start one

	ports     []port
	roundedAt map[int]int // the port of each binding's rounded copy
	replay    *replay
}

// A command puts a launch on the stream. Where its operands are is known only then.
type command func(r *run) error

// A port is memory that each run is given: one of the plan's bindings, which come first, or the rounded copy of one.
type port struct {
	binding, bytes int
	rounded        bool
	lastWrite      int // the last step that writes to it, or -1
}

func (d *device) Compile(p *plan.Plan) (engine.Program, error) { return d.compile(d.GPU, p) }

func (d *device) compile(gpu kernels.GPU, p *plan.Plan) (engine.Program, error) {
	prog := &program{Program: gpu.Build(p), device: d, plan: p, commands: make([][]command, len(p.Steps))}
	prog.split = p.FirstUpdate
	if p.OnlyScatters { // their kernels write nothing after a fault
		prog.split = len(p.Steps)
	}
	prog.findPorts()
	replay := new(replay)
	prog.replay = replay
	releaseWith(d, prog, func() { replay.discard(d) })

	functions := make(map[kernels.Kernel]*nvidia.Handle)
	for step, launches := range prog.Steps {
		for i := range launches {
			prog.launches++
			prog.commands[step] = append(prog.commands[step], prog.commandFor(step, &launches[i], functions))
		}
	}
	if len(prog.roundedAt) > 0 {
		functions[kernels.Round] = new(nvidia.Handle)
	}
	if err := d.compiler.load(functions); err != nil {
		return nil, err
	}
	return prog, d.use(func() (err error) {
		if round := functions[kernels.Round]; round != nil {
			d.round = *round
		}
		if prog.layoutTable, err = d.memory.alloc(8 * len(prog.Layouts)); err != nil {
			return err
		}
		return d.upload(prog.layoutTable.address, dtype.Bytes(prog.Layouts))
	})
}

func (p *program) findPorts() {
	for i, bytes := range p.plan.Bindings {
		p.ports = append(p.ports, port{binding: i, bytes: bytes, lastWrite: -1})
	}
	p.roundedAt = make(map[int]int)
	for _, slot := range p.plan.Slots {
		if slot.Place == plan.Rounded {
			p.roundedAt[slot.Index] = len(p.ports)
			p.ports = append(p.ports, port{binding: slot.Index, bytes: slot.Bytes, rounded: true, lastWrite: -1})
		}
	}
	for i, step := range p.plan.Steps {
		for _, out := range step.Out {
			if at, ok := p.portOf(out.Slot); ok {
				p.ports[at].lastWrite = i
			}
		}
	}
}

func (p *program) portOf(slot int) (int, bool) {
	s := p.plan.Slots[slot]
	if s.Place == plan.Rounded {
		return p.roundedAt[s.Index], true
	}
	return s.Index, s.Place == plan.Bound
}

// commandFor adds the launch's kernel to functions, which must be loaded before the command runs.
func (p *program) commandFor(step int, l *kernels.Launch, functions map[kernels.Kernel]*nvidia.Handle) command {
	switch s := &p.plan.Steps[step]; {
	case l.Product != nil:
		return func(r *run) error { return r.multiply(*l.Product, r.resolve(l.Params)) }
	case l.Blocks > 0:
		if functions[l.Kernel] == nil {
			functions[l.Kernel] = new(nvidia.Handle)
		}
		function := functions[l.Kernel]
		return func(r *run) error {
			return r.driver.Check(l.Name, r.driver.Launch(*function, l.Blocks, l.Threads, l.Kernel.Shared, r.stream, r.resolve(l.Params)))
		}
	case s.Op == graph.Await:
		return func(r *run) error { return r.await(s.Ints[0]) }
	default:
		number := len(p.exchanges)
		p.exchanges = append(p.exchanges, step)
		return func(r *run) error { return r.exchange(s, number) }
	}
}

// checks reports whether any of the steps can find an index out of range.
func (p *program) checks(first, end int) bool {
	for step := range p.Faults {
		if step >= first && step < end {
			return true
		}
	}
	return false
}
