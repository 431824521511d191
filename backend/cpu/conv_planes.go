package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
)

// byPlanes multiplies the filters of one group with the windows of one image, which it unfolds
// a band of rows at a time, so that they stay in cache. It suits few channels, and a pointwise
// convolution, which needs no unfolding. Images count each group of channels as one.
type byPlanes struct {
	convolution
	images, bandRows, bands int
}

func newByPlanes(sizes convolution) *byPlanes {
	const bandElements, leastPlaces = 1 << 15, 192
	c := &byPlanes{convolution: sizes, images: sizes.batch * sizes.groups}
	c.bandRows = pool.Ceil(c.rows, pool.Ceil(c.rows, pool.Ceil(max(bandElements/c.inner, leastPlaces), c.cols)))
	c.bands = pool.Ceil(c.rows, c.bandRows)
	return c
}

func (c *byPlanes) filtersOf(weight []float32, image int) gemm.Matrix {
	return gemm.Dense(weight[image%c.groups*c.filters*c.inner:], c.filters, c.inner)
}

// band returns some rows of each of an image's planes, which are as large as the result's.
func (c *byPlanes) band(images []float32, planes, image, band int) gemm.Matrix {
	places := c.rows * c.cols
	return gemm.Dense(images[image*planes*places:], planes, places).Part(0, band*c.bandRows*c.cols, planes, c.bandRows*c.cols)
}

// columns returns room for a band's windows.
func (c *byPlanes) columns(w *pool.Worker, band int) gemm.Matrix {
	places := min(c.bandRows, c.rows-band*c.bandRows) * c.cols
	return gemm.Dense(pool.Scratch[float32](w, pool.Own, c.inner*places), c.inner, places)
}

func (c *byPlanes) planeOf(x []float32, image, channel int) []float32 {
	return x[(image*c.channels+channel)*c.plane:][:c.plane]
}

func (c *byPlanes) unfolded(w *pool.Worker, x []float32, image, band int) gemm.Matrix {
	if c.isPointwise() {
		return c.band(x, c.channels, image, band)
	}
	columns := c.columns(w, band)
	for channel := range c.channels {
		for t := range c.taps {
			c.unfold(columns.Row(channel*len(c.taps)+t), c.planeOf(x, image, channel), &c.taps[t], band*c.bandRows)
		}
	}
	return columns
}

func (c *byPlanes) forward(y, x, weight []float32) {
	c.each(c.images*c.bands, func(w *pool.Worker, i int) {
		image, band := i/c.bands, i%c.bands
		c.multiply(w, &gemm.Product{Out: c.band(y, c.filters, image, band), Left: c.filtersOf(weight, image), Right: c.unfolded(w, x, image, band)})
	})
}

func (c *byPlanes) inputGrad(dx, dy, weight []float32) {
	if c.isPointwise() { // its gradient is another, of the transposed filters
		back, transposed := *c, pool.Scratch[float32](c.Worker, pool.Shared, len(weight))
		back.channels, back.inner, back.filters = c.filters, c.filters, c.channels
		for group := range c.groups {
			gemm.Transpose(c.simd, c.Worker, back.filtersOf(transposed, group), c.filtersOf(weight, group))
		}
		back.forward(dx, dy, transposed)
		return
	}
	c.each(c.images, func(w *pool.Worker, image int) {
		clear(dx[image*c.channels*c.plane:][:c.channels*c.plane])
		for band := range c.bands {
			columns := c.columns(w, band)
			c.multiply(w, &gemm.Product{Out: columns, Left: c.filtersOf(weight, image).T(), Right: c.band(dy, c.filters, image, band)})
			for channel := range c.channels {
				for t := range c.taps {
					c.fold(c.simd, c.planeOf(dx, image, channel), columns.Row(channel*len(c.taps)+t), &c.taps[t], band*c.bandRows)
				}
			}
		}
	})
}

func (c *byPlanes) weightGrad(dweight, x, dy []float32) {
	c.inParts(dweight, c.batch*c.bands, c.groups, func(w *pool.Worker, sum []float32, group, piece int, first bool) {
		image, band := piece/c.bands*c.groups+group, piece%c.bands
		c.multiply(w, &gemm.Product{
			Out: c.filtersOf(sum, group), Left: c.band(dy, c.filters, image, band), Right: c.unfolded(w, x, image, band).T(), Accumulate: !first,
		})
	})
}
