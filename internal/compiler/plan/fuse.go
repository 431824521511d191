package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
)

// maxFused bounds a fused program, so that its tiles stay in cache.
const maxFused = 48

// A group is elementwise steps of one shape that run as one, where the last of
// them stood. It can grow until a step outside it reads one of its results.
type group struct {
	members []int
	closed  bool
}

// fuse merges elementwise steps into the elementwise steps and reductions that
// read them, so that values pass through registers and not memory.
func (b *builder) fuse() {
	reads := b.readCounts()
	groups := make([]*group, len(b.Slots)) // indexed by the slots that they write
	members := make([][]int, len(b.Steps)) // of each group, indexed by its last step
	for i, step := range b.Steps {
		fusible := step.Op == Map || step.Op.Is(graph.Reduction)
		for _, in := range step.In {
			if g := groups[in.Slot]; g != nil && (!fusible || !b.covers(in) || !slices.Equal(in.Shape, b.shapeOf(g))) {
				g.closed = true
			}
		}
		merged := &group{members: []int{i}, closed: step.Op != Map}
		for _, in := range step.In {
			g := groups[in.Slot]
			if g == nil || g == merged || g.closed {
				continue
			}
			joined := slices.Concat(g.members, merged.members)
			if len(joined) > maxFused || step.Op != Map && b.escapes(g, i, reads) {
				g.closed = true
				continue
			}
			members[slices.Max(g.members)] = nil
			merged.members = joined
			for _, m := range g.members {
				groups[b.Steps[m].Out[0].Slot] = merged
			}
		}
		slices.Sort(merged.members)
		members[i] = merged.members
		if step.Op == Map {
			groups[step.Out[0].Slot] = merged
		}
	}

	var steps []Step
	for i, step := range b.Steps {
		switch {
		case len(members[i]) == 1:
			steps = append(steps, step)
		case len(members[i]) > 1:
			steps = append(steps, b.merge(members[i], reads))
		}
	}
	b.Steps = steps
}

func (b *builder) shapeOf(g *group) []int { return b.Steps[g.members[0]].Out[0].Shape }

// readsWithin counts the operands of the given steps that read slot.
func (b *builder) readsWithin(steps []int, slot int) int {
	count := 0
	for _, i := range steps {
		for _, in := range b.Steps[i].In {
			if in.Slot == slot {
				count++
			}
		}
	}
	return count
}

// escapes reports whether any step but reader needs a result of g.
func (b *builder) escapes(g *group, reader int, reads []int) bool {
	within := append(slices.Clone(g.members), reader)
	return slices.ContainsFunc(g.members, func(m int) bool {
		slot := b.Steps[m].Out[0].Slot
		return reads[slot] > b.readsWithin(within, slot)
	})
}

// merge returns one step that does the work of members.
func (b *builder) merge(members, reads []int) Step {
	last := b.Steps[members[len(members)-1]]
	step := Step{Op: last.Op, Ints: last.Ints, Origin: last.Origin}
	values := make(map[int]int) // by slot, for the members' results
	for _, m := range members {
		values[b.Steps[m].Out[0].Slot] = -1
	}
	valueOf := func(o Operand) int {
		if value, ok := values[o.Slot]; ok {
			return value
		}
		at := slices.IndexFunc(step.In, o.equal)
		if at < 0 {
			at, step.In = len(step.In), append(step.In, o)
		}
		return at
	}
	for _, m := range members { // numbers the inputs, which come first
		for _, in := range b.Steps[m].In {
			valueOf(in)
		}
	}
	for _, m := range members {
		member := b.Steps[m]
		value := valueOf(member.In[0])
		for _, instr := range member.Program.Instrs { // one, or none for a copy
			instr.Args = make([]int, len(member.In))
			for i, in := range member.In {
				instr.Args[i] = valueOf(in)
			}
			value = len(step.In) + len(step.Program.Instrs)
			step.Program.Instrs = append(step.Program.Instrs, instr)
		}
		out := member.Out[0]
		values[out.Slot] = value
		if reads[out.Slot] > b.readsWithin(members, out.Slot) {
			step.Out = append(step.Out, out)
			step.Program.Results = append(step.Program.Results, value)
		}
	}
	return step
}

func (o Operand) equal(p Operand) bool {
	return o.Slot == p.Slot && o.DType == p.DType && o.Equal(p.Layout)
}
