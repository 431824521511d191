package cpu

import (
	"math/bits"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// A convolver is a way to compute a convolution and its gradients.
type convolver interface {
	forward(y, x, weight []float32)
	inputGrad(dx, dy, weight []float32)
	weightGrad(dweight, x, dy []float32)
}

// A convolution is the sizes of one.
type convolution struct {
	*run
	window
	batch, groups     int
	channels, filters int // of one group
	inner             int // the elements in one group's window
}

func newConvolver(r *run, op fused.Conv, x, weight operand) convolver {
	c := convolution{run: r, window: newWindow(op.Window), batch: x.Shape[0], groups: op.Groups, channels: weight.Shape[1], filters: weight.Shape[0] / op.Groups}
	c.inner = c.channels * len(c.taps)
	run := c.channels * op.Size[1] // what byPixels copies at a time; byPlanes has runs only at a stride of 1
	switch {
	case c.channels == 1 && c.filters == 1:
		return newDepthwise(c)
	case c.suitsWinograd():
		return newWinograd(c)
	case c.groups == 1 && c.filters >= 16 && !c.isPointwise() && (run >= 64 || run >= 16 && op.Stride[1] > 1):
		return newByPixels(c)
	}
	return newByPlanes(c)
}

// isPointwise reports whether the images are their own windows.
func (c *convolution) isPointwise() bool {
	return len(c.taps) == 1 && c.Stride == [2]int{1, 1} && c.Padding == [2]int{}
}

func conv(r *run, op fused.Conv, in fused.ConvIn[operand], out operand) {
	newConvolver(r, op, in.X, in.Weight).forward(r.floats(out), r.floats(in.X), r.floats(in.Weight))
}

func convInputGrad(r *run, op fused.ConvInputGrad, in fused.ConvInputGradIn[operand], out operand) {
	newConvolver(r, fused.Conv(op), out, in.Weight).inputGrad(r.floats(out), r.floats(in.DY), r.floats(in.Weight))
}

func convWeightGrad(r *run, op fused.ConvWeightGrad, in fused.ConvWeightGradIn[operand], out operand) {
	newConvolver(r, fused.Conv(op), in.X, out).weightGrad(r.floats(out), r.floats(in.X), r.floats(in.DY))
}

// each shares count tasks among the threads or, if they are too few, runs them in
// turn, each with all the threads.
func (c *convolution) each(count int, task func(w *pool.Worker, i int)) {
	all := func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			task(w, i)
		}
	}
	if 2*count <= c.Threads() {
		all(c.Worker, 0, count)
		return
	}
	c.Ranges(count, c.batch*c.groups*c.inner*c.rows*c.cols/count*(1+c.filters/16), all)
}

// inParts sums a weight's gradient over parts of some pieces, which do not depend on the threads,
// and then over the parts. Each part has tasks that write different elements of its sum.
func (c *convolution) inParts(total []float32, pieces, tasks int, add func(w *pool.Worker, sum []float32, task, piece int, first bool)) {
	const maxParts, maxPartials = 64, 3 << 20
	size := len(total)
	parts := 1 << (bits.Len(uint(max(min(pieces/2, maxParts, maxPartials/size), 1))) - 1) // which threads can share evenly
	partials := total
	if parts > 1 {
		partials = pool.Scratch[float32](c.Worker, pool.Shared, parts*size)
	}
	c.each(parts*tasks, func(w *pool.Worker, i int) {
		for part, piece := i/tasks, i/tasks; piece < pieces; piece += parts {
			add(w, partials[part*size:][:size], i%tasks, piece, piece == part)
		}
	})
	c.Ranges(size*min(parts-1, 1), parts, func(_ *pool.Worker, lo, hi int) {
		copy(total[lo:hi], partials[lo:])
		for part := 1; part < parts; part++ {
			c.simd.Add(total[lo:hi], total[lo:hi], partials[part*size+lo:part*size+hi])
		}
	})
}
