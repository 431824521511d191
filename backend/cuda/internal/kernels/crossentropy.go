package kernels

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// chunkBytes bounds the logits that the fused head holds at once. A larger GPU needs more to be kept busy.
func (g GPU) chunkBytes() int { return g.Multiprocessors << 22 }

// countsInInts reports whether the number of classes, as that of any axis, leaves room in the kernels' ints.
func countsInInts(inputs []graph.Type) bool {
	return !slices.ContainsFunc(inputs, func(t graph.Type) bool { return len(t.Shape) > 0 && slices.Max(t.Shape) > 1<<30 })
}

func (b *builder) crossEntropy(op fused.CrossEntropy, in fused.CrossEntropyIn[operand], out fused.CrossEntropyOut[operand]) {
	b.checkIndices(op.Name(), in.Targets, in.Logits.Shape, len(in.Logits.Shape)-1, &op.Ignored)
	b.overRows("cross_entropy", op.Ignored, 0, asRows(in.Logits), in.Targets, in.Logits.DType, out.Losses, out.LogSumExp)
}

func (b *builder) crossEntropyGrad(op fused.CrossEntropyGrad, in fused.CrossEntropyGradIn[operand], out operand) {
	b.overRows("cross_entropy_grad", op.Ignored, 0, asRows(in.Logits), in.Targets, out.DType, out, in.LogSumExp, in.DLosses)
}

func asRows(o operand) operand { return reshaped(o, o.Size()/lastOf(o.Shape), lastOf(o.Shape)) }

// overRows launches a block for each row of logits, whose gradient has type grad.
func (b *builder) overRows(name string, ignored int, softCap float64, logits, targets operand, grad dtype.DType, params ...any) {
	const maxThreads = 1024
	rows, classes, stride, n := logits.Shape[0], logits.Shape[1], logits.Strides[0], perAccess(logits.DType)
	if stride%n != 0 || logits.Offset%n != 0 {
		n = 1
	}
	k := newKernel(name, "cross_entropy.cu", typedef("X", logits.DType), typedef("Y", grad), macro("VECTOR", n), macro("SOFT_CAP", softCap))
	b.launch(k, rows, min(roundUp(ceil(classes, 4*n), warp), maxThreads), logits, targets, classes, ignored, stride, params)
}

// linearCrossEntropy makes the logits of a chunk of rows, turns them into their gradient where
// they are stored, and multiplies that out.
func (b *builder) linearCrossEntropy(op fused.LinearCrossEntropy, in fused.LinearCrossEntropyIn[operand], out fused.LinearCrossEntropyOut[operand]) {
	rows, classes, d := in.Hidden.Shape[0], in.Weight.Shape[0], in.Hidden.DType
	b.checkIndices(op.Name(), in.Targets, []int{rows, classes}, 1, &op.Ignored)
	chunk := ceil(rows, ceil(rows*classes*d.Size(), b.gpu.chunkBytes()))
	chunk = min(roundUp(chunk, perAccess(dtype.BFloat16)), rows)
	buffer, losses := b.paddedScratch(d, chunk, classes), b.scratch(dtype.Float32, rows)
	var bias, dbiases operand
	var earlier []operand // the sum of the earlier chunks' gradients of the weight
	if !in.Bias.Absent() {
		bias = b.copy(b.scratch(d, classes), in.Bias)
	}
	if !out.DBias.Absent() {
		dbiases = b.scratch(dtype.Float32, ceil(rows, chunk), classes)
	}
	for first := 0; first < rows; first += chunk {
		count := min(chunk, rows-first)
		hidden, logits := rowsOf(in.Hidden, first, count), rowsOf(buffer, 0, count)
		if bias.Absent() {
			b.matmul(logits, hidden, transposed(in.Weight))
		} else {
			b.matmul(logits, hidden, transposed(in.Weight), operand{Slot: bias.Slot, DType: d, Layout: bias.Broadcast(logits.Shape)})
		}
		dlogits := logits
		if out.DHidden.Absent() && out.DWeight.Absent() && out.DBias.Absent() {
			dlogits = operand{}
		}
		b.overRows("cross_entropy_and_grad", op.Ignored, op.SoftCap, logits, rowsOf(in.Targets, first, count), d, rowsOf(losses, first, count), dlogits, in.Scale)
		if !out.DHidden.Absent() {
			b.matmul(rowsOf(out.DHidden, first, count), dlogits, in.Weight)
		}
		if !out.DWeight.Absent() {
			b.matmul(out.DWeight, transposed(dlogits), hidden, earlier...)
			earlier = []operand{out.DWeight}
		}
		if !out.DBias.Absent() {
			b.sumRows(rowsOf(dbiases, first/chunk, 1), dlogits)
		}
	}
	if !out.DBias.Absent() {
		b.sumRows(out.DBias, dbiases)
	}
	in.Scale.Layout = in.Scale.Broadcast(losses.Shape)
	scaled := plan.Program{Instrs: []plan.Instr{{Op: graph.Mul, DType: dtype.Float32, Args: []int{0, 1}}}, Results: []int{2}}
	b.reduce("mul+sum", graph.Sum, routine{Program: scaled, in: []operand{losses, in.Scale}}, extents{1, rows, 1}, out.Loss)
}

func rowsOf(o operand, first, count int) operand {
	o.Layout = o.Slice(0, first, 1, count)
	return o
}
