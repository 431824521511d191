package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/fused"
)

func maxPool(r *run, op fused.MaxPool, in operand, out fused.MaxPoolOut[operand]) {
	win := newWindow(op.Window)
	places := win.rows * win.cols
	x, y, which := r.floats(in), r.floats(out.Y), dense[int64](r, out.Which)
	r.Ranges(len(y)/places, 2*places*len(win.taps), func(w *pool.Worker, lo, hi int) {
		scratch := newScratchArea(w, places, places)
		next, chosen := scratch.take(places), scratch.take(places)
		for i := lo; i < hi; i++ {
			plane, best := x[i*win.plane:][:win.plane], y[i*places:][:places]
			win.unfold(best, plane, &win.taps[0], 0, negativeInf)
			clear(chosen)
			for t := 1; t < len(win.taps); t++ {
				win.unfold(next, plane, &win.taps[t], 0, negativeInf)
				r.simd.KeepGreater(best, chosen, next, float32(t))
			}
			convert(which[i*places:][:places], chosen)
		}
	})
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
