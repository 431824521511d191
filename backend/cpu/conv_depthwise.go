package cpu

import "github.com/scree-ml/scree/backend/cpu/internal/pool"

// depthwise slides one filter over each plane, with no product. It pads the plane and splits it
// into a phase for each remainder of the stride. What a tap reads is then one run of one phase,
// if the result is laid out with rows as long as a phase's.
type depthwise struct {
	convolution
	pitch, phase int   // the length of a phase's row, and its size
	length       int   // of the result, laid out with that pitch
	starts       []int // of each tap's run
}

func newDepthwise(sizes convolution) *depthwise {
	c := &depthwise{convolution: sizes, pitch: pool.Ceil(sizes.Image[1]+2*sizes.Padding[1], sizes.Stride[1])}
	c.phase, c.length = pool.Ceil(c.Image[0]+2*c.Padding[0], c.Stride[0])*c.pitch, (c.rows-1)*c.pitch+c.cols
	for t := range c.taps {
		c.starts = append(c.starts, c.place(t/c.Size[1]*c.Dilation[0], t%c.Size[1]*c.Dilation[1]))
	}
	return c
}

// place returns where an element of the padded plane is among the phases.
func (c *depthwise) place(row, col int) int {
	return (row%c.Stride[0]*c.Stride[1]+col%c.Stride[1])*c.phase + row/c.Stride[0]*c.pitch + col/c.Stride[1]
}

// A phaseRun is elements of a plane's row that are neighbours in a phase.
type phaseRun struct{ element, place, count int }

func (c *depthwise) runs() (runs []phaseRun) {
	for row := range c.Image[0] {
		for col := range min(c.Stride[1], c.Image[1]) {
			runs = append(runs, phaseRun{row*c.Image[1] + col, c.place(row+c.Padding[0], col+c.Padding[1]), pool.Ceil(c.Image[1]-col, c.Stride[1])})
		}
	}
	return runs
}

func (c *depthwise) split(phases, plane []float32, runs []phaseRun) {
	for _, r := range runs {
		if c.Stride[1] == 1 {
			copy(phases[r.place:][:r.count], plane[r.element:])
		} else {
			strided(phases[r.place:][:r.count], plane, r.element, c.Stride[1])
		}
	}
}

func (c *depthwise) join(plane, phases []float32, runs []phaseRun) {
	for _, r := range runs {
		if c.Stride[1] == 1 {
			copy(plane[r.element:][:r.count], phases[r.place:])
			continue
		}
		for i, v := range phases[r.place:][:r.count] {
			plane[r.element+i*c.Stride[1]] = v
		}
	}
}

// copyRows copies the result's rows between layouts.
func (c *depthwise) copyRows(dst []float32, dstPitch int, src []float32, srcPitch int) {
	for row := range c.rows {
		copy(dst[row*dstPitch:][:c.cols], src[row*srcPitch:])
	}
}

// eachPlane calls f for the planes of each channel in turn, with room for the phases and the result that starts as zeros.
func (c *depthwise) eachPlane(f func(channel, plane int, phases, result []float32)) {
	size := c.Stride[0] * c.Stride[1] * c.phase
	c.Ranges(c.groups, c.batch*c.inner*c.length, func(w *pool.Worker, lo, hi int) {
		area := newScratchArea(w, size, c.length)
		clear(area)
		phases, result := area.take(size), area.take(c.length)
		for i := lo * c.batch; i < hi*c.batch; i++ {
			f(i/c.batch, i%c.batch*c.groups+i/c.batch, phases, result)
		}
	})
}

func (c *depthwise) forward(y, x, weight []float32) {
	k, runs := c.simd, c.runs()
	c.eachPlane(func(channel, plane int, phases, result []float32) {
		c.split(phases, x[plane*c.plane:], runs)
		w, at := weight[channel*c.inner:][:c.inner], c.starts
		k.Affine(result, phases[at[0]:], w[0], 0)
		for w, at = w[1:], at[1:]; len(w) >= 8; w, at = w[8:], at[8:] {
			x := func(t int) []float32 { return phases[at[t]:] }
			k.AddScaled8(result, x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7), w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7])
		}
		for t := range w {
			k.AddScaled(result, phases[at[t]:], w[t])
		}
		c.copyRows(y[plane*c.rows*c.cols:], c.cols, result, c.pitch)
	})
}

func (c *depthwise) inputGrad(dx, dy, weight []float32) {
	runs := c.runs()
	c.eachPlane(func(channel, plane int, phases, grad []float32) {
		c.copyRows(grad, c.pitch, dy[plane*c.rows*c.cols:], c.cols)
		clear(phases)
		for t, start := range c.starts {
			c.simd.AddScaled(phases[start:][:c.length], grad, weight[channel*c.inner+t])
		}
		c.join(dx[plane*c.plane:], phases, runs)
	})
}

func (c *depthwise) weightGrad(dweight, x, dy []float32) {
	runs := c.runs()
	clear(dweight)
	c.eachPlane(func(channel, plane int, phases, grad []float32) {
		c.split(phases, x[plane*c.plane:], runs)
		c.copyRows(grad, c.pitch, dy[plane*c.rows*c.cols:], c.cols)
		for t, start := range c.starts {
			dweight[channel*c.inner+t] += c.simd.Dot(grad, phases[start:])
		}
	})
}
