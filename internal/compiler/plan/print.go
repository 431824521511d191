package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// String prints a line for each step, as in
//
//	t0 float32[4 3] = matmul(b0, b1[2 3]:[1 2], b2[4 3]:[0 1])
//
// bN is a bound buffer, rN its rounded copy, tN a temporary slot and sN a scalar; _ is an absent
// operand. An input that is a view shows its shape, strides and offset. Once
// the arena is assigned, a temporary's first mention shows @ and its place.
func (p *Plan) String() string {
	pr := printer{Plan: p, temporaries: make(map[int]int)}
	var text strings.Builder
	for i := range p.Steps {
		text.WriteString(pr.step(&p.Steps[i]) + "\n")
	}
	if p.ArenaBytes > 0 {
		fmt.Fprintf(&text, "arena: %d bytes\n", p.ArenaBytes)
	}
	return text.String()
}

type printer struct {
	*Plan
	temporaries map[int]int // their numbers, in order of appearance
}

func (p printer) step(s *Step) string {
	var in, out []string
	for _, o := range s.In {
		in = append(in, p.input(o))
	}
	for _, o := range s.Out {
		out = append(out, p.output(o))
	}
	line := describeOperation(s, in)
	if len(out) == 0 {
		return line
	}
	return strings.Join(out, ", ") + " = " + line
}

func describeOperation(s *Step, in []string) string {
	switch {
	case s.Op == Map:
		return describeProgram(s.Program, in, s.Sums)
	case s.Op == graph.Call:
		own := len(in) - s.Epilogue.In
		call := fmt.Sprintf("%s(%s)", describeFused(s.Fused), strings.Join(in[:own], ", "))
		if s.Epilogue.Out == 0 {
			return call
		}
		return call + " then " + describeProgram(s.Program, append([]string{"it"}, in[own:]...), s.Sums)
	case s.Op.Is(graph.Reduction):
		in = []string{describeProgram(s.Program, in, 0)}
	}
	if s.Fused != nil {
		return fmt.Sprintf("%v(%s) then %s", s.Op, strings.Join(in, ", "), describeFused(s.Fused))
	}
	if len(s.Ints) > 0 {
		return fmt.Sprintf("%v%v(%s)", s.Op, s.Ints, strings.Join(in, ", "))
	}
	return fmt.Sprintf("%v(%s)", s.Op, strings.Join(in, ", "))
}

func describeFused(op fused.Op) string {
	return op.Name() + strings.TrimPrefix(fmt.Sprintf("%+v", op), "{}")
}

// describeProgram nests the instructions, and names a value that is used twice.
func describeProgram(p Program, in []string, sums int) string {
	values, uses := slices.Clone(in), make([]int, len(in)+len(p.Instrs))
	for _, instr := range p.Instrs {
		for _, arg := range instr.Args {
			uses[arg]++
		}
	}
	for _, result := range p.Results {
		uses[result]++
	}
	list := func(numbers []int) string {
		texts := make([]string, len(numbers))
		for i, number := range numbers {
			texts[i] = values[number]
		}
		return strings.Join(texts, ", ")
	}
	var named []string
	for _, instr := range p.Instrs {
		value := fmt.Sprintf("%v(%s)", instr.Op, list(instr.Args))
		if uses[len(values)] > 1 {
			name := fmt.Sprint("v", len(named))
			named, value = append(named, name+" = "+value), name
		}
		values = append(values, value)
	}
	stored := len(p.Results) - sums
	results := list(p.Results[:stored])
	if sums > 0 {
		results += ", column-sums(" + list(p.Results[stored:]) + ")"
	}
	if named == nil {
		return results
	}
	return results + " where " + strings.Join(named, ", ")
}

func (p printer) name(o Operand) string {
	slot := p.Slots[o.Slot]
	switch slot.Place {
	case Bound:
		return fmt.Sprint("b", slot.Index)
	case Rounded:
		return fmt.Sprint("r", slot.Index)
	}
	number, seen := p.temporaries[o.Slot]
	if !seen {
		number = len(p.temporaries)
		p.temporaries[o.Slot] = number
	}
	if !seen && p.ArenaBytes > 0 {
		return fmt.Sprintf("t%d@%d", number, slot.Index)
	}
	return fmt.Sprint("t", number)
}

func (p printer) input(o Operand) string {
	index, isScalar := o.scalarIndex()
	switch {
	case isScalar:
		return fmt.Sprint("s", index)
	case o.Absent() || o.Slot == scalarSlot:
		return "_"
	case p.covers(o):
		return p.name(o)
	}
	return p.name(o) + describeView(o)
}

func (p printer) output(o Operand) string {
	switch {
	case o.Absent():
		return "_"
	case p.covers(o):
		return fmt.Sprintf("%s %v%v", p.name(o), o.DType, o.Shape)
	}
	return fmt.Sprintf("%s %v%s", p.name(o), o.DType, describeView(o))
}

func describeView(o Operand) string {
	if o.Offset == 0 {
		return fmt.Sprintf("%v:%v", o.Shape, o.Strides)
	}
	return fmt.Sprintf("%v:%v+%d", o.Shape, o.Strides, o.Offset)
}
