package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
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

// prune removes the steps whose results are empty or never needed.
func (b *builder) prune() {
	reads := b.exits()
	needed := make([]bool, len(b.Steps))
	for i, step := range slices.Backward(b.Steps) {
		needed[i] = step.Kernel == graph.Exchange ||
			slices.ContainsFunc(step.Out, func(o Operand) bool { return reads[o.Slot] > 0 && o.Size() > 0 })
		if needed[i] {
			for _, in := range step.In {
				reads[in.Slot]++
			}
		}
	}
	b.keep(needed)
}

// fallible marks the steps that an index out of range can stop. The ScatterAdd
// of a gradient is not one, since its Gather has seen the same indices.
func (b *builder) fallible() []bool {
	marked := make([]bool, len(b.Steps))
	checked := make(map[string]bool)
	for i, step := range b.Steps {
		marked[i] = step.Kernel == graph.CrossEntropy
		if step.Op == graph.Gather || step.Op == graph.ScatterAdd {
			var k key
			k.int(step.In[0].Shape[step.Ints[0]], step.In[1].Slot)
			k.layout(step.In[1].Layout)
			marked[i], checked[string(k)] = !checked[string(k)], true
		}
	}
	return marked
}

// hoist runs three kinds of step as early as they can: reductions, which then
// read their input from cache; updates, which then free their gradient before
// the next one is made; and exchanges, which then travel while the rest is
// computed. All else stays in the order it was written.
func (b *builder) hoist() {
	variableOf := make(map[int]int) // by the slot of its new value
	for _, u := range b.updates {
		variableOf[u.value.Slot] = u.variable
	}
	exchanged := make([]bool, len(b.Slots))
	for _, step := range b.Steps {
		for _, in := range step.In {
			exchanged[in.Slot] = exchanged[in.Slot] || step.Kernel == graph.Exchange
		}
	}
	// A step's turn is the unmoved step that it is, or follows.
	written := slices.Repeat([]int{-1}, len(b.Slots))
	read := slices.Clone(written)
	turns := make([][]Step, len(b.Steps)+1)
	lastCheck, lastExchange, fallible := -1, -1, b.fallible()
	for i, step := range b.Steps {
		earliest, movable := -1, step.Op.IsReduction() || step.Op == Map && exchanged[step.Out[0].Slot]
		if step.Kernel == graph.Exchange { // all processes keep these in one order
			earliest, movable = lastExchange, true
		}
		for _, in := range step.In {
			earliest = max(earliest, written[in.Slot])
		}
		for _, out := range step.Out {
			// Nothing is overwritten while it is needed, or before a check that may fail.
			if variable, ok := variableOf[out.Slot]; ok {
				earliest, movable = max(earliest, read[variable], lastCheck), true
			}
		}
		turn := i
		if movable {
			turn = earliest
		}
		for _, in := range step.In {
			read[in.Slot] = max(read[in.Slot], turn)
		}
		ready := turn
		if step.Kernel == graph.Exchange {
			ready, lastExchange = i, turn // what reads it would have to wait for it
		}
		for _, out := range step.Out {
			written[out.Slot] = ready
		}
		if fallible[i] {
			lastCheck = max(lastCheck, turn)
		}
		turns[turn+1] = append(turns[turn+1], step)
	}
	b.Steps = slices.Concat(turns...)
}
