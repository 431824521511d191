package plan

import "slices"

// A result is worth computing again only if it is large, and idle for many steps,
// and only in a plan whose memory matters.
const (
	minPlanBytes           = 512 << 20 // of all its temporaries
	minRematerializedBytes = 1 << 20
	minIdleSteps           = 32
	maxRematerializedChain = 4
)

// A use is an operand that reads a slot, in or just before the step numbered at.
type use struct {
	at      int
	operand *Operand
}

type rematerialization struct {
	*builder
	writerOf []int
	uses     [][]use // of each slot
}

// rematerialize frees the result of a cheap step while it is idle, and computes
// it again when it is next needed, if the step's inputs are kept until then
// anyway. So a backward pass holds an activation's input, and not its result too.
func (b *builder) rematerialize() {
	total := 0
	for _, slot := range b.Slots {
		if slot.Place == Temporary {
			total = min(total+slot.Bytes, minPlanBytes)
		}
	}
	if total < minPlanBytes {
		return
	}
	r := rematerialization{b, b.writers(), make([][]use, len(b.Slots))}
	for i, step := range b.Steps {
		r.noteUses(i, step.In)
	}
	exits := b.exits()
	copies := make([][]Step, len(b.Steps)) // that go just before each step
	// Going backwards lets a copy's own inputs be computed again in their turn.
	for i, step := range slices.Backward(b.Steps) {
		if !step.cheap {
			continue
		}
		slot := step.Out[0].Slot
		late := usesAfterIdling(r.uses[slot])
		if late == nil || exits[slot] > 0 || b.Slots[slot].Bytes < minRematerializedBytes || !r.canRun(i, late[0].at, maxRematerializedChain) {
			continue
		}
		again, at := b.duplicate(step), late[0].at
		for _, u := range late {
			u.operand.Slot = again.Out[0].Slot
		}
		r.noteUses(at, again.In)
		copies[at] = slices.Insert(copies[at], 0, again)
	}
	var steps []Step
	for i, step := range b.Steps {
		steps = append(append(steps, copies[i]...), step)
	}
	b.Steps = steps
}

func (r rematerialization) noteUses(at int, inputs []Operand) {
	for i, in := range inputs {
		r.uses[in.Slot] = append(r.uses[in.Slot], use{at, &inputs[i]})
	}
}

// usesAfterIdling returns the uses that follow the first long pause between two, if there is one.
func usesAfterIdling(uses []use) []use {
	slices.SortFunc(uses, func(a, b use) int { return a.at - b.at })
	for i := 1; i < len(uses); i++ {
		if uses[i].at-uses[i-1].at >= minIdleSteps {
			return uses[i:]
		}
	}
	return nil
}

// canRun reports whether a step could run again at a later place, without keeping
// any large input for longer. An input may be the end of a chain of cheap steps.
func (r rematerialization) canRun(step, at, chain int) bool {
	if !r.Steps[step].cheap || chain == 0 {
		return false
	}
	small := r.Slots[r.Steps[step].Out[0].Slot].Bytes / 16
	for _, in := range r.Steps[step].In {
		slot := r.Slots[in.Slot]
		kept := slot.Place != Temporary || slot.Bytes <= small || slices.ContainsFunc(r.uses[in.Slot], func(u use) bool { return u.at >= at })
		if !kept && !r.canRun(r.writerOf[in.Slot], at, chain-1) {
			return false
		}
	}
	return true
}

// duplicate returns a step that does the same into new slots.
func (b *builder) duplicate(step Step) Step {
	step.In, step.Out = slices.Clone(step.In), slices.Clone(step.Out)
	for i, out := range step.Out {
		step.Out[i].Slot = b.slot(b.Slots[out.Slot].Bytes)
	}
	return step
}
