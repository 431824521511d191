package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// The values of a request's constants are no part of its key, so that a learning
// rate can change without a new plan. Yet work that differs only in equal
// constants, such as each layer's rotary table, should be done once. So the
// planner shares such work, and records the equalities that it relied on.
type scalarSharing struct {
	classes []int    // for each scalar, the first that it is taken to equal
	assumed [][2]int // the pairs of scalars that shared work relies on
}

// Serves reports whether the plan is right for a request that has its key and
// these scalars. If not, build another with this one as [Request.Outdated]. That
// assumes only the equalities that held both times, so it soon settles.
func (p *Plan) Serves(scalars []dtype.Scalar) bool {
	return !slices.ContainsFunc(p.sharing.assumed, func(pair [2]int) bool { return scalars[pair[0]] != scalars[pair[1]] })
}

// A scalarTable finds the first scalar of each class.
type scalarTable map[scalarClass]int

type scalarClass struct {
	dtype   dtype.DType
	value   dtype.Scalar
	earlier int // its class in an outdated plan, or fixed
}

// fixed marks the constants of definitions, whose values are part of the plan.
const fixed = -1

func (l *lowering) requestScalar(n *graph.Node, outdated *Plan) Operand {
	class := scalarClass{dtype: n.DType(), value: n.Scalar()}
	if outdated != nil {
		class.earlier = outdated.sharing.classes[len(l.sharing.classes)]
	}
	return l.newScalar(class)
}

func (l *lowering) definitionScalar(n *graph.Node) Operand {
	class := scalarClass{n.DType(), n.Scalar(), fixed}
	if index, ok := l.scalars[class]; ok {
		return scalarOperand(class.dtype, index)
	}
	l.Constants = append(l.Constants, class.value)
	return l.newScalar(class)
}

func (l *lowering) newScalar(class scalarClass) Operand {
	index := len(l.sharing.classes)
	if _, ok := l.scalars[class]; !ok {
		l.scalars[class] = index
	}
	l.sharing.classes = append(l.sharing.classes, l.scalars[class])
	return scalarOperand(class.dtype, index)
}

func scalarOperand(d dtype.DType, index int) Operand {
	return Operand{scalarSlot, d, layout.Layout{Offset: index * 8 / d.Size()}}
}

// scalarIndex returns which scalar o reads, if it reads one.
func (o Operand) scalarIndex() (index int, ok bool) {
	return o.Offset * o.DType.Size() / 8, o.Slot == scalarSlot && o.Size() > 0
}

// canonical returns o's layout, moved to the first scalar of its class if it reads one.
func (l *lowering) canonical(o Operand) layout.Layout {
	if index, ok := o.scalarIndex(); ok {
		o.Offset = scalarOperand(o.DType, l.sharing.classes[index]).Offset
	} else if o.Slot == scalarSlot { // it has no elements
		o.Offset = 0
	}
	return o.Layout
}

// assumeEqual records that work on the second list of operands was replaced by work on the first.
func (l *lowering) assumeEqual(kept, replaced []Operand) {
	for i := range kept {
		a, ok := kept[i].scalarIndex()
		if b, _ := replaced[i].scalarIndex(); ok && a != b {
			l.sharing.assumed = append(l.sharing.assumed, [2]int{a, b})
		}
	}
}
