package plan

import "github.com/scree-ml/scree/internal/graph"

// expandCopies spells out the steps that fill their result piece by piece, so
// that devices need only Map steps for them.
func (b *builder) expandCopies() {
	var steps []Step
	copyTo := func(dst, src Operand) {
		if !dst.equal(src) && dst.Size() > 0 {
			steps = append(steps, copyStep(dst, src))
		}
	}
	for _, step := range b.Steps {
		out := step.Out[0]
		part := func(src Operand, axis, start, stride int) Operand {
			return Operand{out.Slot, out.DType, out.Slice(axis, start, stride, src.Shape[axis])}
		}
		switch step.Op {
		case graph.Concat:
			start, axis := 0, step.Ints[0]
			for _, in := range step.In {
				copyTo(part(in, axis, start, 1), in)
				start += in.Shape[axis]
			}
		case graph.SetSlice:
			copyTo(out, step.In[0])
			copyTo(part(step.In[1], step.Ints[0], step.Ints[1], step.Ints[2]), step.In[1])
		case graph.Fold:
			copyTo(out, step.In[0])
			axis, stride, dilation := step.Ints[0], step.Ints[2], step.Ints[3]
			for i := range step.Ints[1] {
				src := step.In[1]
				src.Layout = src.Index(axis, i)
				dst := part(src, axis, i*dilation, stride)
				add := Program{[]Instr{{graph.Add, out.DType, []int{0, 1}}}, []int{2}}
				steps = append(steps, Step{Op: Map, In: []Operand{dst, src}, Out: []Operand{dst}, Program: add})
			}
		case graph.ScatterAdd:
			copyTo(out, step.In[0])
			step.In = step.In[1:]
			steps = append(steps, step)
		case graph.Exchange:
			for i, in := range step.In {
				copyTo(step.Out[i], in)
			}
			step.In, step.Out = nil, step.Out[:len(step.In)] // nothing writes the receipt
			steps = append(steps, step)
		default:
			steps = append(steps, step)
		}
	}
	b.Steps = steps
}
