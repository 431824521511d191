package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/fused"
)

// maxPool compares whole vectors, as if the stride were 1, and then picks the places that it needs.
func maxPool(r *run, op fused.MaxPool, in operand, out fused.MaxPoolOut[operand]) {
	win := newWindow(op.Window)
	rowStep, colStep := win.taps[0].rowStep, win.taps[0].colStep
	together := 1 // rows of places
	if win.Padding[1] == 0 && win.Stride[0] <= 2 {
		together = max(min(win.rows, 2048/rowStep), 1)
	}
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
				for row := first; row < end; row++ {
					at := (plane*win.rows + row) * win.cols
					pick(y[at:][:win.cols], which[at:], best[(row-first)*rowStep:], chosen[(row-first)*rowStep:], colStep)
				}
			}
		}
	})
}

func pick(y []float32, which []int64, best, chosen []float32, step int) {
	which, chosen = which[:len(y)], chosen[:len(best)]
	for i := range y {
		y[i], which[i] = best[i*step], int64(chosen[i*step])
	}
}

func maxPoolGrad(r *run, op fused.MaxPoolGrad, in fused.MaxPoolGradIn[operand], out operand) {
	win := newWindow(op.Window)
	places, padded := win.rows*win.cols, win.Padding != [2]int{}
	rowStep, colStep := win.taps[0].rowStep, win.taps[0].colStep
	which, dy, dx := dense[int64](r, in.Which), r.floats(in.DY), r.floats(out)
	r.Ranges(len(dy)/places, win.plane+4*places, func(_ *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			plane := dx[i*win.plane:][:win.plane]
			clear(plane)
			for row := range win.rows {
				first := i*places + row*win.cols
				grads := dy[first:][:win.cols]
				for col, chosen := range which[first:][:len(grads)] {
					t := &win.taps[chosen]
					if !padded || row >= t.firstRow && row < t.endRow && col >= t.firstCol && col < t.endCol {
						plane[t.offset+row*rowStep+col*colStep] += grads[col]
					}
				}
			}
		}
	})
}
