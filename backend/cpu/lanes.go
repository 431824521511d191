package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// Elementwise work is done in three types, the lanes. Half floats and bools
// are widened to float32, and integers to int64.
type lane interface{ float32 | float64 | int64 }

type number interface{ lane | int32 | uint8 }

// A storage says how the elements of a dtype are computed: in which lane, and how
// they get there and back. A type that is its own lane needs no functions.
type storage struct {
	lane          dtype.DType
	widen, narrow vector
}

var storages = map[dtype.DType]storage{
	dtype.Bool:     {dtype.Float32, unary(widenBool), unary(narrowBool)},
	dtype.Uint8:    {dtype.Int64, unary(convert[int64, uint8]), unary(convert[uint8, int64])},
	dtype.Int32:    {dtype.Int64, unary(convert[int64, int32]), unary(convert[int32, int64])},
	dtype.Int64:    {lane: dtype.Int64},
	dtype.Float16:  halfStorage(simd.Halves[dtype.Float16]),
	dtype.BFloat16: halfStorage(simd.Halves[dtype.BFloat16]),
	dtype.Float32:  {lane: dtype.Float32},
	dtype.Float64:  {lane: dtype.Float64},
}

func halfStorage(h *simd.Half) storage {
	return storage{dtype.Float32, unary(h.Widen), unary(h.Narrow)}
}

func laneOf(d dtype.DType) dtype.DType { return storages[d].lane }

// A vector function computes dst from up to three arguments of its length.
type vector func(dst, x, y, z []byte)

func unary[D, X any](f func(dst []D, x []X)) vector {
	return func(dst, x, _, _ []byte) { f(dtype.View[D](dst), dtype.View[X](x)) }
}

func binary[D, X any](f func(dst []D, x, y []X)) vector {
	return func(dst, x, y, _ []byte) { f(dtype.View[D](dst), dtype.View[X](x), dtype.View[X](y)) }
}

func each[D, X any](f func(X) D) vector {
	return unary(func(dst []D, x []X) {
		for i, v := range x[:len(dst)] {
			dst[i] = f(v)
		}
	})
}

func pairs[D, X any](f func(x, y X) D) vector {
	return binary(func(dst []D, x, y []X) {
		for i := range dst {
			dst[i] = f(x[i], y[i])
		}
	})
}

func convert[D, X number](dst []D, x []X) {
	for i, v := range x[:len(dst)] {
		dst[i] = D(v)
	}
}

func widenBool(dst []uint32, x []uint8) {
	for i, v := range x[:len(dst)] {
		dst[i] = uint32(v) * math.Float32bits(1)
	}
}

func narrowBool(dst []uint8, x []uint32) {
	for i, bits := range x[:len(dst)] {
		dst[i] = uint8((bits&0x7fffffff + 0x7fffffff) >> 31) // not ±0, without a branch
	}
}

// changeLane returns the function that converts lane from to lane to.
func changeLane(to, from dtype.DType) vector {
	switch from {
	case dtype.Float32:
		return changeLaneFrom[float32](to)
	case dtype.Float64:
		return changeLaneFrom[float64](to)
	}
	return changeLaneFrom[int64](to)
}

func changeLaneFrom[X lane](to dtype.DType) vector {
	switch to {
	case dtype.Bool:
		return unary(func(dst []float32, x []X) {
			for i, v := range x[:len(dst)] {
				dst[i] = 0
				if v != 0 {
					dst[i] = 1
				}
			}
		})
	case dtype.Float32:
		return unary(convert[float32, X])
	case dtype.Float64:
		return unary(convert[float64, X])
	}
	return unary(convert[int64, X])
}
