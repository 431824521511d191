package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/fused"
)

// A convolution multiplies the filters of one group with the windows of one
// image, which it unfolds a band of rows at a time, so that they stay in cache.
// Images count each group of channels as one.
type convolution struct {
	window
	images, groups    int
	channels, filters int // of one group
	inner             int // the elements in one group's window
	bandRows, bands   int
}

func newConvolution(op fused.Conv, x, weight operand) *convolution {
	const bandElements, leastPlaces = 1 << 15, 192
	c := &convolution{window: newWindow(op.Window), groups: op.Groups, channels: weight.Shape[1]}
	c.images, c.filters, c.inner = x.Shape[0]*c.groups, weight.Shape[0]/c.groups, c.channels*len(c.taps)
	c.bandRows = pool.Ceil(c.rows, pool.Ceil(c.rows, pool.Ceil(max(bandElements/c.inner, leastPlaces), c.cols)))
	c.bands = pool.Ceil(c.rows, c.bandRows)
	return c
}

func (c *convolution) filtersOf(weight []float32, image int) gemm.Matrix {
	return gemm.Dense(weight[image%c.groups*c.filters*c.inner:], c.filters, c.inner)
}

func (c *convolution) outputs(y []float32, image, band int) gemm.Matrix {
	places := c.rows * c.cols
	return gemm.Dense(y[image*c.filters*places:], c.filters, places).Part(0, band*c.bandRows*c.cols, c.filters, c.bandRows*c.cols)
}

// columns returns room for a band's windows.
func (c *convolution) columns(w *pool.Worker, band int) gemm.Matrix {
	places := min(c.bandRows, c.rows-band*c.bandRows) * c.cols
	return gemm.Dense(pool.Scratch[float32](w, pool.Own, c.inner*places), c.inner, places)
}

func (c *convolution) planeOf(x []float32, image, channel int) []float32 {
	return x[(image*c.channels+channel)*c.plane:][:c.plane]
}

func (c *convolution) unfolded(w *pool.Worker, x []float32, image, band int) gemm.Matrix {
	columns := c.columns(w, band)
	for channel := range c.channels {
		for t := range c.taps {
			c.unfold(columns.Row(channel*len(c.taps)+t), c.planeOf(x, image, channel), &c.taps[t], band*c.bandRows, 0)
		}
	}
	return columns
}

// each shares count tasks among the threads or, if they are too few, runs them in
// turn, each with all the threads.
func (c *convolution) each(r *run, count int, task func(w *pool.Worker, i int)) {
	all := func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			task(w, i)
		}
	}
	if 2*count <= r.Threads() {
		all(r.Worker, 0, count)
		return
	}
	r.Ranges(count, c.images*c.inner*c.rows*c.cols/count*(1+c.filters/16), all)
}

func conv(r *run, op fused.Conv, in fused.ConvIn[operand], out operand) {
	c := newConvolution(op, in.X, in.Weight)
	x, weight, y := r.floats(in.X), r.floats(in.Weight), r.floats(out)
	c.each(r, c.images*c.bands, func(w *pool.Worker, i int) {
		image, band := i/c.bands, i%c.bands
		r.multiply(w, &gemm.Product{Out: c.outputs(y, image, band), Left: c.filtersOf(weight, image), Right: c.unfolded(w, x, image, band)})
	})
}

func convInputGrad(r *run, op fused.ConvInputGrad, in fused.ConvInputGradIn[operand], out operand) {
	c := newConvolution(fused.Conv(op), out, in.Weight)
	weight, dy, dx := r.floats(in.Weight), r.floats(in.DY), r.floats(out)
	c.each(r, c.images, func(w *pool.Worker, image int) {
		clear(dx[image*c.channels*c.plane:][:c.channels*c.plane])
		for band := range c.bands {
			columns := c.columns(w, band)
			r.multiply(w, &gemm.Product{Out: columns, Left: c.filtersOf(weight, image).T(), Right: c.outputs(dy, image, band)})
			for channel := range c.channels {
				for t := range c.taps {
					c.fold(r.simd, c.planeOf(dx, image, channel), columns.Row(channel*len(c.taps)+t), &c.taps[t], band*c.bandRows)
				}
			}
		}
	})
}

// convWeightGrad sums over parts of the batch that do not depend on the
// threads, and then over the parts.
func convWeightGrad(r *run, op fused.ConvWeightGrad, in fused.ConvWeightGradIn[operand], out operand) {
	const maxParts, maxPartials = 64, 4 << 20
	c, size := newConvolution(fused.Conv(op), in.X, out), out.Size()
	pieces := c.images / c.groups * c.bands // of each group
	parts := max(min(pieces, maxParts, maxPartials/size), 1)
	x, dy, dw := r.floats(in.X), r.floats(in.DY), r.floats(out)
	partials := pool.Scratch[float32](r.Worker, pool.Shared, parts*size)
	c.each(r, parts*c.groups, func(w *pool.Worker, i int) {
		part, group := i/c.groups, i%c.groups
		for piece := part; piece < pieces; piece += parts {
			image, band := piece/c.bands*c.groups+group, piece%c.bands
			r.multiply(w, &gemm.Product{
				Out: c.filtersOf(partials[part*size:], group), Left: c.outputs(dy, image, band), Right: c.unfolded(w, x, image, band).T(),
				Accumulate: piece > part,
			})
		}
	})
	r.Ranges(size, parts, func(_ *pool.Worker, lo, hi int) {
		copy(dw[lo:hi], partials[lo:])
		for part := 1; part < parts; part++ {
			r.simd.Add(dw[lo:hi], dw[lo:hi], partials[part*size+lo:part*size+hi])
		}
	})
}
