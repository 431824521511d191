package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
)

// mayOverwrite reports whether the step still works if its result number out is
// written to slot, given what it reads from there.
func (b *builder) mayOverwrite(step *Step, out, slot int) bool {
	result := step.Out[out]
	for i, in := range step.In {
		if in.Slot != slot {
			continue
		}
		allowed := step.Op == Map || slices.Contains(conventions[step.Kernel].reusable, [2]int{out, i}) ||
			i == out && step.Kernel == graph.Exchange ||
			i == 0 && (step.Op == graph.ScatterAdd || step.Op == graph.SetSlice || step.Op == graph.Fold)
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
func (b *builder) placeUpdates(inPlace bool) {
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
		safe := inPlace && (at >= lastCheck || step.Op == graph.ScatterAdd)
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

// expandCopies spells out the steps that fill their result piece by piece, so
// that devices need only Map steps for them.
func (b *builder) expandCopies() {
	var steps []Step
	copyTo := func(dst, src Operand) {
		if !dst.equal(src) && dst.Size() > 0 {
			steps = append(steps, copyStep(dst, src))
		}
	}
	for _, step := range b.Steps {
		out := step.Out[0]
		part := func(src Operand, axis, start, stride int) Operand {
			return Operand{out.Slot, out.DType, out.Slice(axis, start, stride, src.Shape[axis])}
		}
		switch step.Op {
		case graph.Concat:
			start, axis := 0, step.Ints[0]
			for _, in := range step.In {
				copyTo(part(in, axis, start, 1), in)
				start += in.Shape[axis]
			}
		case graph.SetSlice:
			copyTo(out, step.In[0])
			copyTo(part(step.In[1], step.Ints[0], step.Ints[1], step.Ints[2]), step.In[1])
		case graph.Fold:
			copyTo(out, step.In[0])
			axis, stride, dilation := step.Ints[0], step.Ints[2], step.Ints[3]
			for i := range step.Ints[1] {
				src := step.In[1]
				src.Layout = src.Index(axis, i)
				dst := part(src, axis, i*dilation, stride)
				add := Program{[]Instr{{graph.Add, out.DType, []int{0, 1}}}, []int{2}}
				steps = append(steps, Step{Op: Map, In: []Operand{dst, src}, Out: []Operand{dst}, Program: add})
			}
		case graph.ScatterAdd:
			copyTo(out, step.In[0])
			step.In = step.In[1:]
			steps = append(steps, step)
		default:
			if step.Kernel == graph.Exchange {
				for i, in := range step.In {
					copyTo(step.Out[i], in)
				}
				step.In = nil
			}
			steps = append(steps, step)
		}
	}
	b.Steps = steps
}

func (b *builder) findFirstUpdate() {
	b.FirstUpdate = len(b.Steps)
	writers := b.writers()
	for _, u := range b.updates {
		if at := writers[u.variable]; at >= 0 {
			b.FirstUpdate = min(b.FirstUpdate, at)
		}
	}
}
