package plan

import (
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// rounded returns a matmul's operand in the target's type for those.
//
// An operand that spans its slot keeps its strides, and the slot is cast once, as
// it was written. So a matrix and its transpose share one copy, and the cast can
// fuse with whatever made it.
func (l *lowering) rounded(x Operand) Operand {
	to := l.target.MatMulType()
	if x.DType != dtype.Float32 || to == x.DType {
		return x
	}
	count := l.Slots[x.Slot].Bytes / x.DType.Size()
	if x.Slot == scalarSlot || x.Distinct().Size() < count {
		return l.cast(x, to)
	}
	slot, ok := l.roundedSlots[x.Slot]
	if !ok {
		shape, written := l.shapes[x.Slot]
		if !written {
			shape = []int{count}
		}
		slot = l.cast(Operand{x.Slot, x.DType, layout.Dense(shape)}, to).Slot
		l.roundedSlots[x.Slot] = slot
	}
	return Operand{slot, to, x.Layout}
}

func (l *lowering) cast(x Operand, to dtype.DType) Operand {
	out := l.temporary(graph.Type{DType: to, Shape: x.Shape})
	program := Program{[]Instr{{graph.Cast, to, []int{0}}}, []int{1}}
	l.Steps = append(l.Steps, Step{Op: Map, In: []Operand{x}, Out: []Operand{out}, Program: program, cheap: true})
	return out
}
