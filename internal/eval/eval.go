// Package eval evaluates nodes: it finds or builds their plan, binds buffers to
// it, runs it on a device and stores the results.
package eval

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

func host() engine.Device { return cpu.Default().(engine.Device) }

// DeviceOf returns the device that computes n on its own.
func DeviceOf(n *graph.Node) engine.Device {
	if device := n.Device(); device != nil {
		return device.(engine.Device)
	}
	return host()
}

// Eval gives each node its value.
func Eval(nodes ...*graph.Node) error { return Commit(nil, nodes) }

// Commit evaluates outputs and the values of the assignments, all from the
// variables as they are now, and then replaces the variables.
func Commit(assignments []Assignment, outputs []*graph.Node) error {
	err := commit(assignments, outputs)
	if errors.Is(err, backend.ErrOutOfMemory) {
		err = fmt.Errorf("%w; the whole evaluation takes %s", err, humanize.IBytes(Footprint(assignments, outputs)))
		if kept := graph.KeptHistories(); kept > 16 && len(assignments) == 0 {
			err = fmt.Errorf("%w; %d results since the last update have kept their history for gradients, so if this is inference, use nn.Inference", err, kept)
		}
	}
	return err
}

// Footprint returns the bytes that a commit takes, without computing or allocating anything.
func Footprint(assignments []Assignment, outputs []*graph.Node) uint64 {
	request, device := plan.Capture(outputs, updatesOf(assignments)), host()
	for i, e := range request.Entries {
		if e.Node.Device() != nil {
			device = DeviceOf(e.Node)
		}
		if op := e.Node.Op(); e.Value == nil && (op == graph.Data || op == graph.Transfer) {
			request.Entries[i].Value = &graph.Value{Layout: layout.Dense(e.Node.Shape())}
		}
	}
	p := plan.Build(request, device)
	bytes := uint64(p.ArenaBytes)
	for _, size := range p.Bindings {
		bytes += uint64(size)
	}
	return bytes
}

func updatesOf(assignments []Assignment) []plan.Update {
	updates := make([]plan.Update, len(assignments))
	for i, a := range assignments {
		updates[i] = plan.Update{Old: a.Variable.Node(), Value: a.Value}
	}
	return updates
}

func commit(assignments []Assignment, outputs []*graph.Node) error {
	_, err := runOnce(assignments, outputs)
	return err
}

// runOnce returns the run that it made, or nil if there was nothing to do.
func runOnce(assignments []Assignment, outputs []*graph.Node) (r *run, err error) {
	pending := slices.DeleteFunc(slices.Clone(outputs), func(n *graph.Node) bool { return n.Value() != nil })
	if len(pending)+len(assignments) == 0 {
		return nil, nil
	}
	device, err := evalElsewhere(assignments, pending)
	if err != nil {
		return nil, err
	}
	request, err := capture(pending, assignments)
	if err != nil {
		return nil, err
	}
	if effects := takeEffects(request); effects != nil {
		defer func() {
			if err != nil {
				giveBack(effects)
			}
		}()
		assignments = withEffects(assignments, effects)
		request, err = capture(pending, assignments)
		if err != nil {
			return nil, err
		}
	}
	request.KeepRecomputed()
	r = &run{request: request, device: device, assignments: assignments, outputs: request.Outputs}
	if err := r.compile(); err != nil {
		return nil, err
	}
	if err := r.execute(); err != nil {
		return nil, err
	}
	for _, n := range slices.Concat(request.Outputs, outputs) {
		n.Forget()
	}
	return r, nil
}

// evalElsewhere chooses the device for a run, and evaluates beforehand the
// outputs that belong to other devices.
func evalElsewhere(assignments []Assignment, outputs []*graph.Node) (engine.Device, error) {
	var device graph.Device
	for _, a := range assignments {
		own := a.Variable.Node().Device()
		if device != nil && own != device {
			return nil, fmt.Errorf("update: %s is on %v and others are on %v; update each device's variables separately",
				a.Variable.Name(), own, device)
		}
		device = own
	}
	for _, n := range outputs {
		switch {
		case device == nil:
			device = n.Device()
		case n.Device() != nil && n.Device() != device:
			if err := commit(nil, []*graph.Node{n}); err != nil {
				return nil, err
			}
		}
	}
	if device == nil {
		return host(), nil
	}
	return device.(engine.Device), nil
}

// capture returns the request, once every node that no plan computes has a value.
func capture(outputs []*graph.Node, assignments []Assignment) (*plan.Request, error) {
	updates := updatesOf(assignments)
	request := plan.Capture(outputs, updates)
	for _, e := range request.Entries {
		if layout.Size(e.Node.Shape()) > layout.MaxElements {
			return nil, fmt.Errorf("%s: a tensor of shape %v is too large", e.Node.Label(), e.Node.Shape())
		}
	}
	changed := false
	for _, e := range request.Entries {
		n := e.Node
		if e.Value != nil || n.Op() != graph.Data && n.Op() != graph.Transfer {
			continue
		}
		if err := supply(n); err != nil {
			return nil, err
		}
		changed = true
	}
	if changed {
		request = plan.Capture(outputs, updates)
	}
	return request, nil
}

// supply gives a value to a Data or a Transfer node.
func supply(n *graph.Node) error {
	inputs := n.Inputs()
	if n.Value() != nil {
		return nil
	}
	if n.Op() == graph.Data {
		return n.Supplier().Supply(n)
	}
	if err := commit(nil, inputs); err != nil {
		return err
	}
	value, err := moveValue(inputs[0].Value(), n.DType().Size(), DeviceOf(n))
	if err != nil {
		return err
	}
	n.SetValue(value)
	n.Forget()
	return nil
}
