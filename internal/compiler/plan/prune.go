package plan

import "slices"

// prune removes the steps whose results are empty or never needed, and the
// optional results that are never needed.
func (b *builder) prune() {
	reads := b.exits()
	isRead := func(o Operand) bool { return reads[o.Slot] > 0 && o.Size() > 0 }
	needed := make([]bool, len(b.Steps))
	for i, step := range slices.Backward(b.Steps) {
		needed[i] = step.Op.Traits().Collective || slices.ContainsFunc(step.Out, isRead)
		if !needed[i] {
			continue
		}
		for _, out := range step.optional {
			if !isRead(step.Out[out]) {
				step.Out[out] = b.absentResult()
			}
		}
		for _, in := range step.In {
			reads[in.Slot]++
		}
	}
	b.keep(needed)
}

func (b *builder) absentResult() Operand { return Operand{Slot: b.slot(0), Layout: absent.Layout} }
