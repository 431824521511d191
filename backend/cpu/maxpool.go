package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// maxPool compares whole vectors, as if the stride were 1, and then picks the places that it needs.
func maxPool(r *run, op fused.MaxPool, in operand, out fused.MaxPoolOut[operand]) {
	win := newWindow(op.Window)
	rowStep, colStep := win.taps[0].rowStep, win.taps[0].colStep
	together := 1 // rows of places
	if win.Padding[1] == 0 && win.Stride[0] <= 2 {
		together = max(min(win.rows, 2048/rowStep), 1)
	}
	starts := win.starts(together)
	x, y, which := r.floats(in), r.floats(out.Y), dense[int64](r, out.Which)
	r.Ranges(len(y)/(win.rows*win.cols), win.plane*len(win.taps)/2, func(w *pool.Worker, lo, hi int) {
		size := (together-1)*rowStep + (win.cols-1)*colStep + 1
		scratch := newScratchArea(w, size, size)
		best, chosen := scratch.take(size), scratch.take(size)
		for plane := lo; plane < hi; plane++ {
			for first := 0; first < win.rows; first += together {
				end := min(first+together, win.rows)
				fill(best, negativeInf)
				clear(chosen)
				for i, t := range win.taps {
					if top, bottom := max(first, t.firstRow), min(end, t.endRow); top < bottom {
						from, to := (top-first)*rowStep+t.firstCol*colStep, (bottom-1-first)*rowStep+(t.endCol-1)*colStep+1
						r.simd.KeepGreater(best[from:to], chosen[from:], x[plane*win.plane+t.offset+first*rowStep+from:], float32(i))
					}
				}
				at := (plane*win.rows + first) * win.cols
				pick(y[at:][:(end-first)*win.cols], which[at:], best, chosen, starts)
			}
		}
	})
}

// starts returns where the first rows of places are in a plane, counted from the first place.
func (w *window) starts(rows int) []int {
	starts := make([]int, 0, rows*w.cols)
	for row := range rows {
		for col := range w.cols {
			starts = append(starts, row*w.taps[0].rowStep+col*w.taps[0].colStep)
		}
	}
	return starts
}

//go:noinline
func pick(y []float32, which []int64, best, chosen []float32, starts []int) { // inlined, it runs out of registers
	which, chosen = which[:len(y)], chosen[:len(best)]
	for i, at := range starts[:len(y)] {
		y[i], which[i] = best[at], int64(chosen[at])
	}
}

func maxPoolGrad(r *run, op fused.MaxPoolGrad, in fused.MaxPoolGradIn[operand], out operand) {
	win := newWindow(op.Window)
	places, starts := win.rows*win.cols, win.starts(win.rows)
	which, dy, dx := dense[int64](r, in.Which), r.floats(in.DY), r.floats(out)
	r.Ranges(len(dy)/places, win.plane+4*places, func(_ *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			plane := dx[i*win.plane:][:win.plane]
			clear(plane)
			win.route(plane, dy[i*places:][:places], which[i*places:], starts)
		}
	})
}

// route adds each place's gradient to the element that its chosen tap reads. That is
// padding only if the whole window was -Inf, and then it is the first tap.
func (w *window) route(plane, grads []float32, which []int64, starts []int) {
	which, starts = which[:len(grads)], starts[:len(grads)]
	taps, padded := w.taps, w.Padding != [2]int{}
	for i, grad := range grads {
		if t := &taps[which[i]]; !padded || which[i] > 0 || t.reads(i/w.cols, i%w.cols) {
			plane[t.offset+starts[i]] += grad
		}
	}
}

func (t *tap) reads(row, col int) bool {
	return row >= t.firstRow && row < t.endRow && col >= t.firstCol && col < t.endCol
}
