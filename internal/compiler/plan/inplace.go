package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
)

// mayOverwrite reports whether the step still works if its result number out is
// written to slot, given what it reads from there.
func (b *builder) mayOverwrite(step *Step, out, slot int) bool {
	result := step.Out[out]
	for i, in := range step.In {
		if in.Slot != slot {
			continue
		}
		allowed := step.Op == Map || slices.Contains(step.reuses, [2]int{out, i})
		if !allowed || in.DType.Size() != result.DType.Size() || !in.Equal(result.Layout) {
			return false
		}
	}
	return true
}

// rename points every operand at the slot that replaces its own.
func (b *builder) rename(replacement map[int]int) {
	for _, step := range b.Steps {
		for _, operands := range [][]Operand{step.In, step.Out} {
			for i, o := range operands {
				if to, ok := replacement[o.Slot]; ok {
					operands[i].Slot = to
				}
			}
		}
	}
}

// placeUpdates has each new value computed straight into its variable, or
// copied there at the end if the old value is needed for longer or the run can
// still fail. A ScatterAdd never waits, or a cache would be copied whole.
func (b *builder) placeUpdates() {
	writers, last := b.writers(), b.lastUses()
	lastCheck := -1
	for i, fallible := range b.fallible() {
		if fallible {
			lastCheck = i
		}
	}
	direct := make(map[int]int)
	for _, u := range b.updates {
		at := writers[u.value.Slot]
		if at < 0 {
			continue // it has no elements
		}
		step := &b.Steps[at]
		out := slices.IndexFunc(step.Out, func(o Operand) bool { return o.Slot == u.value.Slot })
		safe := !b.Unfused && (at >= lastCheck || step.Op == graph.ScatterAdd)
		if safe && last[u.variable] <= at && b.mayOverwrite(step, out, u.variable) {
			direct[u.value.Slot] = u.variable
		} else {
			b.Steps = append(b.Steps, copyStep(Operand{u.variable, u.value.DType, u.value.Layout}, u.value))
		}
	}
	b.rename(direct)
}

// reuseInputs lets a result take the place of an input that dies in making it.
func (b *builder) reuseInputs() {
	last := b.lastUses()
	reused := make(map[int]int)
	for i := range b.Steps {
		step := &b.Steps[i]
		for out, result := range step.Out {
			if b.Slots[result.Slot].Place != Temporary {
				continue
			}
			for _, in := range step.In {
				slot := b.Slots[in.Slot]
				if last[in.Slot] != i || slot.Place != Temporary || slot.Bytes != b.Slots[result.Slot].Bytes ||
					!b.mayOverwrite(step, out, in.Slot) {
					continue
				}
				root, ok := reused[in.Slot]
				if !ok {
					root = in.Slot
				}
				reused[result.Slot], last[in.Slot] = root, -1
				break
			}
		}
	}
	b.rename(reused)
}

func (b *builder) findFirstUpdate() {
	b.FirstUpdate, b.OnlyScatters = len(b.Steps), true
	updated := make([]bool, len(b.Slots))
	for _, u := range b.updates {
		updated[u.variable] = true
	}
	for i, step := range slices.Backward(b.Steps) {
		if slices.ContainsFunc(step.Out, func(o Operand) bool { return updated[o.Slot] }) {
			b.FirstUpdate, b.OnlyScatters = i, b.OnlyScatters && step.Op == graph.ScatterAdd
		}
	}
}
