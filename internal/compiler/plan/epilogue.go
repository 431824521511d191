package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// foldAddends turns a matmul that is only added to something, such as a bias,
// into one step.
func (b *builder) foldAddends() {
	reads, writers := b.readCounts(), b.writers()
	kept := slices.Repeat([]bool{true}, len(b.Steps))
	for i, add := range b.Steps {
		if add.Op != Map || len(add.Program.Instrs) != 1 || add.Program.Instrs[0].Op != graph.Add {
			continue
		}
		if slices.ContainsFunc(b.updates, func(u pendingUpdate) bool { return u.value.Slot == add.Out[0].Slot }) {
			continue // an update is better off in place
		}
		for side, product := range add.In {
			at, addend := writers[product.Slot], add.In[1-side]
			if at < 0 || reads[product.Slot] > 1 || !b.covers(product) || writers[addend.Slot] >= at || b.Steps[at].Op != graph.MatMul {
				continue
			}
			matmul := &b.Steps[at]
			view, ok := addend.Reshape(matmul.Out[0].Shape)
			addend.Layout = view
			if !ok || !b.takesAddend(matmul, addend) {
				continue
			}
			matmul.In = append(matmul.In, addend)
			if b.target.AddsInPlace(matmul) {
				matmul.reuses = [][2]int{{0, len(matmul.In) - 1}}
			}
			matmul.Out[0].Slot = add.Out[0].Slot
			writers[add.Out[0].Slot] = at
			kept[i] = false
			break
		}
	}
	b.keep(kept)
}

func (b *builder) takesAddend(matmul *Step, addend Operand) bool {
	switch addends := matmul.In[2:]; {
	case addend.Strides[len(addend.Strides)-1] != 1:
		return false
	case !b.traits.Epilogues:
		return len(addends) == 0
	case len(addends) == 0:
		return addend.IsBias() || addend.IsDense()
	default:
		return len(addends) == 1 && addends[0].IsBias() && addend.IsDense() && !addend.IsBias()
	}
}

// IsBias reports whether o repeats one contiguous row.
func (o Operand) IsBias() bool {
	last := len(o.Shape) - 1
	return o.Leading(last).IsUniform() && o.Strides[last] == 1
}

// foldActivations has a matmul apply the activation that comes right after it. It
// still stores its own result if something else reads that, as a backward pass does.
func (b *builder) foldActivations() {
	reads := b.readCounts()
	kept := slices.Repeat([]bool{true}, len(b.Steps))
	for i := 1; i < len(b.Steps); i++ {
		matmul, call := &b.Steps[i-1], b.Steps[i]
		if !call.followsProduct || matmul.Op != graph.MatMul || call.In[0].Slot != matmul.Out[0].Slot || !b.covers(call.In[0]) || call.Out[0].DType != matmul.Out[0].DType {
			continue
		}
		activated := matmul.Out[0]
		if activated.Slot = call.Out[0].Slot; reads[call.In[0].Slot] == 1 {
			matmul.Out = nil
		}
		matmul.Out, matmul.Fused, kept[i] = append(matmul.Out, activated), call.Fused, false
	}
	b.keep(kept)
}

// foldEpilogues has a fused kernel run the Map that reads its first result, as when
// a norm's gradient is added to that of the residual stream.
func (b *builder) foldEpilogues() {
	if !b.traits.Epilogues {
		return
	}
	reads, writers := b.readCounts(), b.writers()
	kept := slices.Repeat([]bool{true}, len(b.Steps))
	for i, step := range b.Steps {
		if step.Op != Map {
			continue
		}
		at := -1 // the writer of its last input
		for _, in := range step.In {
			at = max(at, writers[in.Slot])
		}
		if at < 0 || !b.Steps[at].takesEpilogue {
			continue
		}
		call := &b.Steps[at]
		result := call.Out[0]
		first := slices.IndexFunc(step.In, func(o Operand) bool { return o.Slot == result.Slot && b.covers(o) })
		others := func(o Operand) bool { return writers[o.Slot] == at && !o.equal(step.In[first]) }
		if first < 0 || slices.ContainsFunc(step.In, others) {
			continue
		}
		call.takesEpilogue, call.Program = false, step.Program.withFirst(first)
		call.Epilogue.In, call.Epilogue.Out = len(step.In)-1, len(step.Out)
		for in := range call.Epilogue.In {
			for out := range call.Epilogue.Out {
				call.reuses = append(call.reuses, [2]int{len(call.Out) + out, len(call.In) + in})
			}
		}
		call.In, call.Out = slices.Concat(call.In, step.In[:first], step.In[first+1:]), slices.Concat(call.Out, step.Out)
		for _, out := range step.Out {
			writers[out.Slot] = at
		}
		if reads[result.Slot] == 1 {
			call.Out[0] = b.absentResult()
		}
		kept[i] = false
	}
	b.keep(kept)
}

// withFirst returns the program whose first input is p's input number first.
func (p Program) withFirst(first int) Program {
	renumber := func(values []int) []int {
		values = slices.Clone(values)
		for i, value := range values {
			if value < first {
				values[i]++
			} else if value == first {
				values[i] = 0
			}
		}
		return values
	}
	moved := Program{Results: renumber(p.Results)}
	for _, instr := range p.Instrs {
		moved.Instrs = append(moved.Instrs, Instr{instr.Op, instr.DType, renumber(instr.Args)})
	}
	return moved
}

// minSummedColumns keeps a GPU's threads busy.
const minSummedColumns = 32

// foldSums has a Map or an epilogue sum the columns of a result as it writes them,
// which is how a bias gets its gradient.
func (b *builder) foldSums() {
	if !b.traits.Epilogues {
		return
	}
	writers := b.writers()
	kept := slices.Repeat([]bool{true}, len(b.Steps))
	for i, sum := range b.Steps {
		if sum.Op != graph.Sum || len(sum.Program.Instrs) > 0 || writers[sum.In[0].Slot] < 0 {
			continue
		}
		in, writer := sum.In[0], &b.Steps[writers[sum.In[0].Slot]]
		columns, stored := sum.Out[0].Size(), writer.Out[len(writer.Out)-len(writer.Program.Results):len(writer.Out)-writer.Sums]
		result := slices.IndexFunc(stored, func(o Operand) bool { return o.Slot == in.Slot })
		if writer.Op != Map && writer.Op != graph.Call || result < 0 || !b.covers(in) || !slices.Equal(sum.Ints, layout.Axes(len(sum.Ints))) ||
			columns < minSummedColumns || columns != writer.Columns() || writer.Sums > 0 {
			continue
		}
		writer.Out, writer.Sums = append(slices.Clip(writer.Out), sum.Out[0]), 1
		writer.Program.Results = append(slices.Clip(writer.Program.Results), writer.Program.Results[result])
		kept[i] = false
	}
	b.keep(kept)
}

// Columns returns the size of the last axis of the step's first input.
func (s *Step) Columns() int { return layout.Size(s.In[0].Shape[max(len(s.In[0].Shape)-1, 0):]) }
