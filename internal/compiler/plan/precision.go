package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// A storage is the type that a step wants a Float32 input to be stored in.
type storage uint8

const (
	full storage = iota
	half
	either
	likeResult // the addends of a matmul
)

// storageOf returns what the step wants of its input number i.
func (s *Step) storageOf(i int) storage {
	switch {
	case s.In[i].DType != dtype.Float32 && !dtype.IsHalf(s.In[i].DType):
		return full
	case s.Op == graph.MatMul && i >= 2:
		return likeResult
	case s.Op == graph.MatMul || slices.Contains(s.multiplied, i):
		return half
	case s.converts() || s.Op.Is(graph.Reduction) || slices.Contains(s.mixed, i):
		return either
	}
	return full
}

// converts reports whether the step reads and writes any float type.
func (s *Step) converts() bool { return s.Op == Map || s.Op == graph.Concat }

// A demand is what the steps after a slot's writer want of it.
type demand struct {
	wanted [likeResult + 1]bool // indexed by storage
	// activation says that a later product depends on the slot. That leaves out
	// the weights' gradients and the results that people read.
	activation bool
}

func (b *builder) demands() []demand {
	demands := make([]demand, len(b.Slots))
	for slot, count := range b.exits() {
		demands[slot].wanted[full] = count > 0
	}
	for _, step := range slices.Backward(b.Steps) {
		activation := slices.ContainsFunc(step.Out, func(o Operand) bool { return demands[o.Slot].activation })
		for i, in := range step.In {
			d, wanted := &demands[in.Slot], step.storageOf(i)
			d.wanted[wanted], d.activation = true, d.activation || activation || wanted == half
		}
	}
	return demands
}

type narrowing struct {
	*builder
	to      dtype.DType
	demands []demand
	halved  map[int]bool // the slots that are stored in the half type
	copies  map[int]int  // of each Float32 slot that has one, its copy in the half type
	steps   []Step
}

// narrow stores activations in the target's half type, as PyTorch's autocast does.
// Products take their operands in it and give it, and other results have it if all
// their inputs do. So a residual stream, which starts as Float32, stays so. Steps
// still compute in Float32, and round only what they store.
func (b *builder) narrow() {
	n := &narrowing{builder: b, to: b.traits.Activations, halved: make(map[int]bool), copies: make(map[int]int)}
	if n.to == 0 {
		return
	}
	n.demands = b.demands()
	for _, step := range b.Steps {
		n.rewrite(step)
	}
	b.Steps = n.steps
}

func (n *narrowing) rewrite(step Step) {
	step.In = slices.Clone(step.In)
	for i, in := range step.In {
		if n.halved[in.Slot] {
			step.In[i].DType = n.to
		}
	}
	for i, out := range step.Out {
		if out.DType == dtype.Float32 && n.storesHalf(&step, i) {
			n.halved[out.Slot], step.Out[i].DType = true, n.to
			n.Slots[out.Slot].Bytes /= 2
		}
	}
	for i, in := range step.In {
		switch wanted := step.storageOf(i); {
		case in.DType == dtype.Float32 && !n.traits.RoundsOperands && (wanted == half || wanted == likeResult && n.halved[step.Out[0].Slot]):
			step.In[i] = n.halfCopy(in)
		case wanted == likeResult && n.halved[in.Slot] && !n.halved[step.Out[0].Slot]:
			step.In[i] = n.convert(in, dtype.Float32)
		}
	}
	for i, out := range step.Out {
		if step.Op == Map && out.DType == dtype.Float32 && !n.traits.RoundsOperands && n.demands[out.Slot].wanted[half] { // it stores both
			n.copies[out.Slot] = n.slot(n.Slots[out.Slot].Bytes / 2)
			step.alsoStore(i, Operand{n.copies[out.Slot], n.to, out.Layout})
		}
	}
	n.steps = append(n.steps, step)
}

// alsoStore has a Map write its result number i to a second place.
func (s *Step) alsoStore(i int, dst Operand) {
	s.Out, s.Program.Results = append(slices.Clip(s.Out), dst), append(slices.Clip(s.Program.Results), s.Program.Results[i])
}

// storesHalf reports whether the step's Float32 result number i is to be stored in the half type.
func (n *narrowing) storesHalf(step *Step, i int) bool {
	d := n.demands[step.Out[i].Slot]
	if d.wanted[full] || !d.activation {
		return false
	}
	// A scalar, such as a scale, does not widen a result.
	isWide := func(o Operand) bool { return o.DType == dtype.Float32 && !o.IsUniform() }
	switch {
	case step.Op == graph.MatMul:
		return !slices.ContainsFunc(step.In[2:], n.isResidual) && step.In[0].DType != dtype.Float16
	case !step.converts() && !slices.Contains(step.activations, i):
		return false
	case len(step.multiplied) > 0 || !d.wanted[either] && !d.wanted[likeResult]:
		return true
	}
	return !slices.ContainsFunc(step.In, isWide) && slices.ContainsFunc(step.In, func(o Operand) bool { return n.halved[o.Slot] })
}

// isResidual reports whether a matmul's addend is Float32 and no bias. With one row, only a variable is a bias.
func (n *narrowing) isResidual(addend Operand) bool {
	repeats := addend.Distinct().Size() < addend.Size()
	return addend.DType == dtype.Float32 && !repeats && (!addend.IsBias() || !n.variables[addend.Slot])
}

// halfCopy returns a Float32 operand in the half type. One that spans its slot keeps
// its strides, so a matrix and its transpose share one copy.
func (n *narrowing) halfCopy(x Operand) Operand {
	slot, count := n.Slots[x.Slot], n.Slots[x.Slot].Bytes/x.DType.Size()
	if _, ok := n.copies[x.Slot]; !ok {
		switch {
		case n.variables[x.Slot]:
			n.copies[x.Slot] = n.slot(slot.Bytes / 2)
			n.Slots[n.copies[x.Slot]].Place, n.Slots[n.copies[x.Slot]].Index = Rounded, slot.Index
			n.rounded[x.Slot] = n.copies[x.Slot]
		case x.Slot == scalarSlot || x.Distinct().Size() < count:
			return n.convert(x, n.to)
		default:
			n.copies[x.Slot] = n.convert(Operand{x.Slot, x.DType, layout.Dense([]int{count})}, n.to).Slot
		}
	}
	return Operand{n.copies[x.Slot], n.to, x.Layout}
}

// convert adds a step that copies the distinct elements of x to another type.
func (n *narrowing) convert(x Operand, to dtype.DType) Operand {
	shape := x.Shape
	x.Layout = x.Distinct()
	dst := Operand{n.slot(x.Size() * to.Size()), to, layout.Dense(x.Shape)}
	n.steps = append(n.steps, copyStep(dst, x))
	dst.Layout = dst.Broadcast(shape)
	return dst
}

// keepRounded has the Map that updates a variable also write its Rounded slot, if no
// later step reads that. Otherwise the device rounds the variable again before the next run.
func (b *builder) keepRounded() {
	writers, last := b.writers(), b.lastUses()
	for _, u := range b.updates {
		rounded, ok := b.rounded[u.variable]
		at := writers[u.variable]
		if !ok || at <= last[rounded] || b.Steps[at].Op != Map || b.Steps[at].Sums > 0 {
			continue
		}
		step := &b.Steps[at]
		i := slices.IndexFunc(step.Out, func(o Operand) bool { return o.Slot == u.variable })
		step.alsoStore(i, Operand{rounded, b.traits.Activations, step.Out[i].Layout})
	}
}
