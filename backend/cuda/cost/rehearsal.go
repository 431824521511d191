package main

import (
	"slices"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A rehearsal is a device that holds and runs nothing, and keeps the launches of the last plan that it was given.
type rehearsal struct {
	engine.Seal
	kernels.GPU
	launches []kernels.Launch
	memory   int
}

// rehearse returns the device after a step of the workload.
func rehearse(w workload, gpu kernels.GPU) (*rehearsal, error) {
	r := &rehearsal{GPU: gpu}
	step, err := w.prepare(r)
	if err != nil {
		return nil, err
	}
	return r, step()
}

func (r *rehearsal) costs() kernels.Costs {
	costs := make(kernels.Costs)
	for i := range r.launches {
		costs.Add(&r.launches[i], 0)
	}
	return costs
}

var _ engine.Device = (*rehearsal)(nil)

func (r *rehearsal) String() string { return "rehearsal" }

func (r *rehearsal) Alloc(int) (engine.Buffer, error) { return new(nothing), nil }

func (r *rehearsal) Compile(p *plan.Plan) (engine.Program, error) {
	program := r.Build(p)
	r.launches, r.memory = slices.Concat(program.Steps...), p.ArenaBytes+program.ScratchBytes
	for _, slot := range p.Slots {
		if slot.Place == plan.Bound || slot.Place == plan.Rounded {
			r.memory += slot.Bytes
		}
	}
	return new(nothing), nil
}

type nothing struct{}

func (nothing) Read([]byte, int) error       { return nil }
func (nothing) Write([]byte, int) error      { return nil }
func (nothing) Run(engine.Args) (int, error) { return 0, nil }
