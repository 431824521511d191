package plan

import (
	"slices"
)

// readCounts returns how many operands read each slot. Leaving the plan, as an
// output or an update, counts as one.
func (b *builder) readCounts() []int {
	reads := b.exits()
	for _, step := range b.Steps {
		for _, in := range step.In {
			reads[in.Slot]++
		}
	}
	return reads
}

func (b *builder) exits() []int {
	exits := make([]int, len(b.Slots))
	for _, out := range b.Outputs {
		exits[out.Slot]++
	}
	for _, u := range b.updates {
		exits[u.value.Slot]++
	}
	return exits
}

// writers returns the first step that writes each slot, or -1.
func (b *builder) writers() []int {
	writers := slices.Repeat([]int{-1}, len(b.Slots))
	for i, step := range slices.Backward(b.Steps) {
		for _, out := range step.Out {
			writers[out.Slot] = i
		}
	}
	return writers
}

// lastUses returns the last step that touches each slot, or -1.
func (b *builder) lastUses() []int {
	last := slices.Repeat([]int{-1}, len(b.Slots))
	for i, step := range b.Steps {
		for _, in := range step.In {
			last[in.Slot] = i
		}
		for _, out := range step.Out {
			last[out.Slot] = i
		}
	}
	return last
}

// keep removes the steps that are not marked.
func (b *builder) keep(marked []bool) {
	kept := b.Steps[:0]
	for i, step := range b.Steps {
		if marked[i] {
			kept = append(kept, step)
		}
	}
	b.Steps = kept
}
