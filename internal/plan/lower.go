package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// A builder is a plan in the making. Until placeUpdates, every slot is written
// by one step at most.
type builder struct {
	*Plan
	updates []pendingUpdate
}

// A pendingUpdate has its new value in a temporary slot of its own.
type pendingUpdate struct {
	variable int // slot
	value    Operand
}

const scalarSlot = 0

// A lowered node is an operand and, if it stems from an Unshared node, a tag
// that keeps work on it apart from the same work on the original.
type lowered struct {
	Operand
	tag int
}

type lowering struct {
	builder
	target  Target
	nodes   map[*graph.Node][]lowered // a Call has several
	shared  map[string][]lowered
	scalars int
	tags    int
	origin  string

	shapes       map[int][]int // that slots were made with
	roundedSlots map[int]int
}

// lower makes one step of each primitive. Views become layouts, equal work is
// shared, and composites without a kernel give way to their definitions.
func lower(r *Request, target Target) *builder {
	l := &lowering{
		builder:      builder{Plan: &Plan{Slots: []Slot{scalarSlot: {Place: Scalars}}}},
		target:       target,
		nodes:        make(map[*graph.Node][]lowered, len(r.Entries)),
		shared:       make(map[string][]lowered),
		shapes:       make(map[int][]int),
		roundedSlots: make(map[int]int),
	}
	variables := l.bindLeaves(r)
	for _, e := range r.Entries {
		if l.nodes[e.Node] == nil {
			l.nodes[e.Node] = l.node(e.Node, e.inputs)
		}
	}
	for _, n := range r.Outputs {
		l.Outputs = append(l.Outputs, l.output(l.nodes[n][0].Operand))
	}
	taken := make(map[int]bool)
	for i, u := range r.Updates {
		value := l.nodes[u.Value][0].Operand
		if l.Slots[value.Slot].Place != Temporary || !l.covers(value) || taken[value.Slot] {
			value = l.copy(value)
		}
		taken[value.Slot] = true
		l.updates = append(l.updates, pendingUpdate{variables[i], value})
	}
	l.Slots[scalarSlot].Bytes = 8 * l.scalars
	return &l.builder
}

// bindLeaves gives slots to the inputs, constants and updated variables, and
// returns those of the variables.
func (l *lowering) bindLeaves(r *Request) []int {
	for _, e := range r.Entries {
		d := e.Node.DType()
		switch {
		case e.IsInput():
			view := e.Value.Layout
			lo, hi := view.Span()
			view.Offset -= lo
			l.nodes[e.Node] = one(Operand{l.bind(l.slot((hi - lo) * d.Size())), d, view})
		case e.Node.Op() == graph.Constant:
			l.nodes[e.Node] = one(l.scalar(d))
		}
	}
	variables := make([]int, len(r.Updates))
	for i, u := range r.Updates {
		old := l.temporary(u.Old.Type())
		variables[i] = l.bind(old.Slot)
		l.nodes[u.Old] = one(old)
	}
	return variables
}

func one(o Operand) []lowered { return []lowered{{Operand: o}} }

func (b *builder) slot(bytes int) int {
	b.Slots = append(b.Slots, Slot{Bytes: bytes})
	return len(b.Slots) - 1
}

func (b *builder) bind(slot int) int {
	b.Slots[slot].Place, b.Slots[slot].Index = Bound, len(b.Bindings)
	b.Bindings = append(b.Bindings, b.Slots[slot].Bytes)
	return slot
}

func (l *lowering) temporary(t graph.Type) Operand {
	slot := l.slot(layout.Size(t.Shape) * t.DType.Size())
	l.shapes[slot] = t.Shape
	return Operand{slot, t.DType, layout.Dense(t.Shape)}
}

// covers reports whether o is its whole slot in row-major order.
func (b *builder) covers(o Operand) bool {
	return o.IsDense() && o.Size()*o.DType.Size() == b.Slots[o.Slot].Bytes
}

func (l *lowering) scalar(d dtype.DType) Operand {
	l.scalars++
	return Operand{scalarSlot, d, layout.Layout{Offset: (l.scalars - 1) * 8 / d.Size()}}
}

// output moves o's slot out of the arena, so that it outlives the run.
func (l *lowering) output(o Operand) Operand {
	if o.Slot == scalarSlot {
		shape := o.Shape
		o.Layout = layout.Layout{Offset: o.Offset}
		o = l.copy(o)
		o.Layout = o.Broadcast(shape)
	}
	if l.Slots[o.Slot].Place == Temporary {
		l.bind(o.Slot)
	}
	return o
}

func copyStep(dst, src Operand) Step {
	return Step{Op: Map, In: []Operand{src}, Out: []Operand{dst}, Program: Program{Results: []int{0}}}
}

func (l *lowering) copy(src Operand) Operand {
	dst := l.temporary(graph.Type{DType: src.DType, Shape: src.Shape})
	l.Steps = append(l.Steps, copyStep(dst, src))
	return dst
}

func (l *lowering) node(n *graph.Node, inputs []*graph.Node) []lowered {
	switch op := n.Op(); {
	case op == graph.Result:
		return l.nodes[inputs[0]][n.Ints()[0]:][:1]
	case op == graph.Constant: // one that a definition made
		l.Constants = append(l.Constants, n.Scalar())
		return one(l.scalar(n.DType()))
	case op.IsView():
		return []lowered{l.view(n, l.nodes[inputs[0]][0])}
	case op == graph.Copy && l.nodes[inputs[0]][0].IsDense():
		return l.nodes[inputs[0]]
	}

	var k key
	k.node(n)
	in := make([]Operand, len(inputs))
	for i, input := range inputs {
		x := l.nodes[input][0]
		in[i] = x.Operand
		k.int(x.Slot, x.tag, int(x.DType))
		k.layout(x.Layout)
	}
	if n.Op() == graph.Call && n.Invocation().Name == graph.Exchange {
		return l.exchange(n.Invocation(), in) // never shared, since other processes may not see it twice
	}
	if results, ok := l.shared[string(k)]; ok {
		return results
	}
	var results []lowered
	if n.Op() == graph.Call {
		results = l.call(n.Invocation(), inputs, in)
	} else {
		results = one(l.primitive(n, in))
	}
	l.shared[string(k)] = results
	return results
}

func (l *lowering) view(n *graph.Node, x lowered) lowered {
	view, ok := n.View(x.Layout)
	if !ok {
		x.Operand = l.copy(x.Operand)
		view, _ = n.View(x.Layout)
	}
	x.Layout = view
	if n.Op() == graph.Unshared {
		l.tags++
		x.tag = l.tags
	}
	return x
}

func (l *lowering) primitive(n *graph.Node, in []Operand) Operand {
	if n.Op() == graph.Copy {
		return l.copy(in[0])
	}
	step := Step{Op: n.Op(), Ints: n.Ints(), In: in, Out: []Operand{l.temporary(n.Type())}, Origin: l.origin}
	switch {
	case n.Op().IsElementwise():
		step.Op = Map
		step.Program = Program{[]Instr{{n.Op(), n.DType(), layout.Axes(len(in))}}, []int{len(in)}}
	case n.Op() == graph.MatMul:
		step.In = []Operand{l.rounded(in[0]), l.rounded(in[1])}
	case n.Op().IsReduction():
		step.Program.Results = []int{0}
	}
	l.Steps = append(l.Steps, step)
	return step.Out[0]
}

func (l *lowering) call(call *graph.Invocation, inputs []*graph.Node, in []Operand) []lowered {
	types := make([]graph.Type, len(inputs))
	for i, input := range inputs {
		types[i] = input.Type()
	}
	if !hasKernel(l.target, call.Name, types) {
		return l.expand(call, inputs)
	}
	kernel := conventions[call.Name]
	for i, x := range in {
		last := len(x.Shape) - 1
		rows := slices.Contains(kernel.rows, i) && x.Strides[last] == 1
		if !x.IsDense() && !rows && !slices.Contains(kernel.strided, i) {
			in[i] = l.copy(x)
		}
	}
	step := Step{Op: graph.Call, In: in, Kernel: call.Name, Settings: call.Settings}
	var results []lowered
	for _, t := range call.Results {
		out := l.temporary(t)
		if kernel.order != nil && len(kernel.order) == len(t.Shape) {
			out.Layout = layout.Dense(layout.Pick(t.Shape, kernel.order)).Permute(layout.Inverse(kernel.order))
		}
		step.Out = append(step.Out, out)
		results = append(results, lowered{Operand: out})
	}
	l.Steps = append(l.Steps, step)
	return results
}

// expand lowers a composite's definition, applied to stand-ins for its inputs.
func (l *lowering) expand(call *graph.Invocation, inputs []*graph.Node) []lowered {
	if l.origin == "" {
		l.origin = call.Name
		defer func() { l.origin = "" }()
	}
	standIns := make([]*graph.Node, len(inputs))
	for i, input := range inputs {
		standIns[i] = graph.NewData(input.DType(), input.Shape(), nil, nil, nil)
		l.nodes[standIns[i]] = l.nodes[input]
	}
	outputs := call.Define(call.Settings, standIns)
	for _, n := range graph.Walk(outputs, (*graph.Node).Inputs) {
		if l.nodes[n] == nil {
			l.nodes[n] = l.node(n, n.Inputs())
		}
	}
	results := make([]lowered, len(outputs))
	for i, n := range outputs {
		results[i] = l.nodes[n][0]
	}
	return results
}
