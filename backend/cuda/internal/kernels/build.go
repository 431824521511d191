package kernels

import (
	"slices"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A builder turns a plan's steps into launches.
type builder struct {
	*Program
	gpu         GPU
	plan        *plan.Plan
	step        int
	scratchUsed int
	queue       jobQueue
}

// Build returns the launches of a plan that was made for g.
func (g GPU) Build(p *plan.Plan) *Program {
	b := &builder{Program: &Program{Steps: make([][]Launch, len(p.Steps)), Faults: make(map[int]backend.IndexError)}, gpu: g, plan: p}
	for i := range p.Steps {
		if p.Unfused || i == p.FirstUpdate {
			b.flush()
		}
		if len(b.queue.jobs) == 0 {
			b.scratchUsed = 0
		}
		b.step = i
		stepBuilders[p.Steps[i].Op](b, &p.Steps[i])
	}
	b.flush()
	return b.Program
}

// emit appends a launch, after the jobs that have been waiting.
func (b *builder) emit(l Launch) *Launch {
	b.flush()
	b.Steps[b.step] = append(b.Steps[b.step], l)
	return &b.Steps[b.step][len(b.Steps[b.step])-1]
}

func (b *builder) handOver(s *plan.Step) { b.emit(Launch{Name: s.Name()}) }

// launch emits a kernel, with parameters as [Params.add] takes them.
func (b *builder) launch(k Kernel, blocks, threads int, params ...any) *Launch {
	l := Launch{Kernel: k, Blocks: blocks, Threads: threads, Name: k.Name}
	l.add(params...)
	l.Bytes = l.bytes()
	return b.emit(l)
}

const (
	warp      = 32
	blockSize = 256
	// Kernels that loop over what is left only need enough blocks to fill any GPU.
	maxBlocks = 1 << 15
)

func ceil(a, b int) int { return (a + b - 1) / b }

func roundUp(a, multiple int) int { return ceil(a, multiple) * multiple }

func threadsFor(count int) int { return min(roundUp(max(count, 1), warp), blockSize) }

// each launches a thread, more or less, for each of count items.
func (b *builder) each(k Kernel, count int, params ...any) *Launch {
	return b.launch(k, min(ceil(max(count, 1), threadsFor(count)), maxBlocks), threadsFor(count), params...)
}

// scratch returns dense memory that lasts until the end of the step.
func (b *builder) scratch(d dtype.DType, shape ...int) operand {
	const alignment = 256 // which cuBLASLt runs fastest with
	o := operand{Slot: ScratchSlot, DType: d, Layout: layout.Dense(shape)}
	o.Offset = b.scratchUsed / d.Size()
	b.scratchUsed += roundUp(o.Size()*d.Size(), alignment)
	b.ScratchBytes = max(b.ScratchBytes, b.scratchUsed)
	return o
}

var faultRecord = operand{Slot: FaultSlot, DType: dtype.Int64}

// view returns the parameters of a kernel's View of o.
func (b *builder) view(o operand) []any {
	l := o.Collapse()
	table := operand{Slot: LayoutSlot, DType: dtype.Int64, Layout: layout.Layout{Offset: len(b.Layouts)}}
	b.Layouts = append(b.Layouts, int64(len(l.Shape)))
	for axis, n := range slices.Backward(l.Shape) {
		b.Layouts = append(b.Layouts, int64(n), int64(l.Strides[axis]))
	}
	return []any{o, table}
}

// inVectors reports whether each row of o, along its last axis, is whole vectors of n elements that are aligned.
func inVectors(o operand, n int) bool {
	return n == 1 || o.Absent() || lastOf(o.Shape)%n == 0 && rowsAligned(o, n)
}

// rowsAligned reports whether each row of o is contiguous, and starts at a multiple of n elements.
func rowsAligned(o operand, n int) bool {
	last := len(o.Shape) - 1
	for axis, stride := range o.Strides[:last] {
		if stride%n != 0 && o.Shape[axis] > 1 {
			return false
		}
	}
	return o.Offset%n == 0 && (o.Strides[last] == 1 || o.Shape[last] == 1)
}

// vectorFor returns n if every operand is [inVectors] of it, and otherwise 1.
func vectorFor(n int, operands ...operand) int {
	if slices.ContainsFunc(operands, func(o operand) bool { return !inVectors(o, n) }) {
		return 1
	}
	return n
}

// perAccess returns how many elements the widest access moves.
func perAccess(d dtype.DType) int { return Alignment / d.Size() }

// reshaped returns a dense operand in another shape.
func reshaped(o operand, shape ...int) operand {
	o.Layout, _ = o.Reshape(shape)
	return o
}
