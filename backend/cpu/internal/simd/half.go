package simd

import "github.com/scree-ml/scree/internal/compiler/dtype"

// A Half converts between float32 and one of the half types. Both ways take their length from dst.
// They are exact, or round to the nearest even, so every level shares them.
type Half struct {
	from func(uint16) float32
	to   func(float32) uint16
	// These take whole groups of halfGroup elements, and may be nil.
	widen  func(dst []float32, x []uint16)
	narrow func(dst []uint16, x []float32)
}

const halfGroup = 8

// Halves has one at each half type.
var Halves = [...]*Half{
	dtype.Float16:  {from: dtype.FromFloat16, to: dtype.ToFloat16},
	dtype.BFloat16: {from: dtype.FromBFloat16, to: dtype.ToBFloat16},
}

// Widen converts to float32.
func (h *Half) Widen(dst []float32, x []uint16) { convertHalves(dst, x, h.widen, h.from) }

// Narrow converts from float32.
func (h *Half) Narrow(dst []uint16, x []float32) { convertHalves(dst, x, h.narrow, h.to) }

func convertHalves[D, X any](dst []D, x []X, groups func([]D, []X), one func(X) D) {
	done := 0
	x = x[:len(dst)]
	if groups != nil && len(dst) >= halfGroup {
		done = len(dst) / halfGroup * halfGroup
		groups(dst[:done], x)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = one(x[i])
	}
}

// zipGroups takes whole groups of halfGroup elements, and may be nil.
var zipGroups func(dst []uint32, low, high []uint16)

// Zip puts two halves in each element of dst.
func Zip(dst []uint32, low, high []uint16) {
	done := 0
	low, high = low[:len(dst)], high[:len(dst)]
	if zipGroups != nil && len(dst) >= halfGroup {
		done = len(dst) / halfGroup * halfGroup
		zipGroups(dst[:done], low, high)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = uint32(high[i])<<16 | uint32(low[i])
	}
}
