package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// A window slides over planes, and takes rows×cols places on each.
type window struct {
	fused.Window
	plane, rows, cols int
	taps              []tap
}

// A tap is one element of the window. At place (row, col) it reads element
// offset + row·rowStep + col·colStep of the plane, unless that is padding.
type tap struct {
	offset, rowStep, colStep           int
	firstRow, endRow, firstCol, endCol int // the places that are not padding
}

func newWindow(g fused.Window) window {
	w := window{Window: g, plane: g.Image[0] * g.Image[1], rows: g.Places(0), cols: g.Places(1)}
	inside := func(axis, element int) (start, first, end int) {
		start = element*g.Dilation[axis] - g.Padding[axis]
		end = min(pool.Ceil(max(g.Image[axis]-start, 0), g.Stride[axis]), g.Places(axis))
		return start, min(pool.Ceil(max(-start, 0), g.Stride[axis]), end), end
	}
	for i := range g.Size[0] * g.Size[1] {
		row, firstRow, endRow := inside(0, i/g.Size[1])
		col, firstCol, endCol := inside(1, i%g.Size[1])
		if firstCol == endCol {
			endRow = firstRow
		}
		w.taps = append(w.taps, tap{row*g.Image[1] + col, g.Stride[0] * g.Image[1], g.Stride[1], firstRow, endRow, firstCol, endCol})
	}
	return w
}

// A stretch is some places whose elements are evenly spaced in the plane.
type stretch struct{ place, element, count int }

// stretches returns the first stretch that a tap has in some rows of places, and
// how many there are. If the plane's rows are as long as the rows of places, there is one, which
// runs through the padding between them.
func (w *window) stretches(t *tap, firstRow, endRow int) (first stretch, count int) {
	row := max(firstRow, t.firstRow)
	count = min(endRow, t.endRow) - row
	first = stretch{(row-firstRow)*w.cols + t.firstCol, t.offset + row*t.rowStep + t.firstCol*t.colStep, t.endCol - t.firstCol}
	if count > 1 && t.rowStep == w.cols*t.colStep {
		first.count, count = first.count+(count-1)*w.cols, 1
	}
	return first, count
}

// pad writes zeros at the places where a tap is on padding.
func (w *window) pad(places []float32, t *tap, firstRow, rows int) {
	above, below := min(max(t.firstRow-firstRow, 0), rows), min(max(t.endRow-firstRow, 0), rows)
	clear(places[:above*w.cols])
	clear(places[below*w.cols:])
	for col := range t.firstCol {
		clearColumn(places[col:], w.cols)
	}
	for col := t.endCol; col < w.cols; col++ {
		clearColumn(places[col:], w.cols)
	}
}

func clearColumn(x []float32, stride int) {
	for at := uint(0); at < uint(len(x)); at += uint(stride) {
		x[at] = 0
	}
}

// unfold fills whole rows of places, from firstRow on, with what a tap reads.
func (w *window) unfold(places, plane []float32, t *tap, firstRow int) {
	rows := len(places) / w.cols
	s, count := w.stretches(t, firstRow, firstRow+rows)
	for ; count > 0; count, s.place, s.element = count-1, s.place+w.cols, s.element+t.rowStep {
		if t.colStep == 1 {
			copy(places[s.place:][:s.count], plane[s.element:])
		} else {
			strided(places[s.place:][:s.count], plane, s.element, t.colStep)
		}
	}
	w.pad(places, t, firstRow, rows)
}

// fold adds places to where unfold would have read them, and zeroes the places that are padding.
func (w *window) fold(k *simd.Kernels, plane, places []float32, t *tap, firstRow int) {
	rows := len(places) / w.cols
	w.pad(places, t, firstRow, rows)
	s, count := w.stretches(t, firstRow, firstRow+rows)
	for ; count > 0; count, s.place, s.element = count-1, s.place+w.cols, s.element+t.rowStep {
		from := places[s.place:][:s.count]
		if t.colStep == 1 {
			to := plane[s.element:][:s.count]
			k.Add(to, to, from)
			continue
		}
		for i, v := range from {
			plane[s.element+i*t.colStep] += v
		}
	}
}
