package simd

import "unsafe"

const (
	portableRows = 2
	portableCols = 8
)

func element(base *float32, offset int) *float32 {
	return (*float32)(unsafe.Add(unsafe.Pointer(base), 4*offset))
}

func portableTile(rows int, multiply func(left *float32, stride int, panel []float32) [portableCols]float32) func(*Tile) {
	return func(t *Tile) {
		for panel := range t.Panels {
			right := unsafe.Slice(element(t.Right, panel*t.PanelStride), t.Depth*portableCols)
			for row := range rows {
				sums := multiply(element(t.Left, row*t.LeftRowStride), t.LeftColStride, right)
				for i, sum := range sums {
					col := panel*portableCols + i
					out := element(t.Out, row*t.OutStride+col)
					if t.Accumulate {
						sum += *out
					}
					if t.Addend != nil {
						sum += *element(t.Addend, row*t.AddendStride+col)
					}
					*out = sum
				}
			}
		}
	}
}

func portableTile64(rows int) func(*Tile) {
	const cols = portableCols / 2
	four := func(base *float32, offset int) *[cols]float64 {
		return (*[cols]float64)(unsafe.Pointer(element(base, offset)))
	}
	return func(t *Tile) {
		for panel := range t.Panels {
			for row := range rows {
				var s0, s1, s2, s3 float64
				for k := range t.Depth {
					a, b := *(*float64)(unsafe.Pointer(element(t.Left, row*t.LeftRowStride+k*t.LeftColStride))), four(t.Right, panel*t.PanelStride+k*portableCols)
					s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
				}
				out := four(t.Out, row*t.OutStride+panel*portableCols)
				for i, sum := range [cols]float64{s0, s1, s2, s3} {
					if t.Accumulate {
						sum += out[i]
					}
					if t.Addend != nil {
						sum += four(t.Addend, row*t.AddendStride+panel*portableCols)[i]
					}
					out[i] = sum
				}
			}
		}
	}
}

// rowTimesPanel names its sums, so that the compiler keeps them in registers.
func rowTimesPanel(left *float32, stride int, panel []float32) [portableCols]float32 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float32
	for at := 0; len(panel) >= portableCols; at, panel = at+stride, panel[portableCols:] {
		a := *element(left, at)
		s0, s1, s2, s3 = s0+a*panel[0], s1+a*panel[1], s2+a*panel[2], s3+a*panel[3]
		s4, s5, s6, s7 = s4+a*panel[4], s5+a*panel[5], s6+a*panel[6], s7+a*panel[7]
	}
	return [portableCols]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

func portablePack(width int) func(dst, src []float32, rows, stride, panels, panelStride int) {
	return func(dst, src []float32, rows, stride, panels, panelStride int) {
		for row := range rows {
			for panel := range panels {
				copy(dst[panel*panelStride+row*width:][:width], src[row*stride+panel*width:])
			}
		}
	}
}

func transpose(dst, src []float32, dstStride, srcStride, blocks int) {
	for row := range 8 {
		for col := range 8 * blocks {
			dst[col*dstStride+row] = src[row*srcStride+col]
		}
	}
}
