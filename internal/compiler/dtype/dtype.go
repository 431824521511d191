// Package dtype names the element types, and holds the one table of their traits.
package dtype

import (
	"fmt"
	"math"
)

// A DType is the type of a tensor's elements.
type DType uint8

// The element types. Their values are public, so a new one goes at the end.
const (
	Bool DType = iota + 1
	Uint8
	Int32
	Int64
	Float16
	BFloat16
	Float32
	Float64
)

// A kind is a family of types. In promotion, a later kind wins whatever the sizes.
type kind uint8

const (
	boolean kind = iota
	integer
	float
)

type traits struct {
	name        string
	safetensors string
	size        int
	kind        kind
	accumulator DType
	digits      int // of a float type's significand, in bits

	// An integer type has fromInt, and a float type fromFloat.
	fromInt   func(int64) Scalar
	fromFloat func(float64) Scalar
	toFloat   func(Scalar) float64
}

var table = [...]traits{
	Bool: {
		name: "bool", safetensors: "BOOL", size: 1, kind: boolean, accumulator: Int64,
		fromInt: func(x int64) Scalar { return min(Scalar(x), 1) }, toFloat: integerToFloat[uint8],
	},
	Uint8: {
		name: "uint8", safetensors: "U8", size: 1, kind: integer, accumulator: Int64,
		fromInt: truncate[uint8], toFloat: integerToFloat[uint8],
	},
	Int32: {
		name: "int32", safetensors: "I32", size: 4, kind: integer, accumulator: Int64,
		fromInt: truncate[uint32], toFloat: integerToFloat[int32],
	},
	Int64: {
		name: "int64", safetensors: "I64", size: 8, kind: integer, accumulator: Int64,
		fromInt: truncate[uint64], toFloat: integerToFloat[int64],
	},
	Float16: {
		name: "float16", safetensors: "F16", size: 2, kind: float, accumulator: Float32, digits: 11,
		fromFloat: func(x float64) Scalar { return Scalar(ToFloat16(float32(x))) },
		toFloat:   func(s Scalar) float64 { return float64(FromFloat16(uint16(s))) },
	},
	BFloat16: {
		name: "bfloat16", safetensors: "BF16", size: 2, kind: float, accumulator: Float32, digits: 8,
		fromFloat: func(x float64) Scalar { return Scalar(ToBFloat16(float32(x))) },
		toFloat:   func(s Scalar) float64 { return float64(FromBFloat16(uint16(s))) },
	},
	Float32: {
		name: "float32", safetensors: "F32", size: 4, kind: float, accumulator: Float32, digits: 24,
		fromFloat: func(x float64) Scalar { return Scalar(math.Float32bits(float32(x))) },
		toFloat:   func(s Scalar) float64 { return float64(math.Float32frombits(uint32(s))) },
	},
	Float64: {
		name: "float64", safetensors: "F64", size: 8, kind: float, accumulator: Float64, digits: 53,
		fromFloat: func(x float64) Scalar { return Scalar(math.Float64bits(x)) },
		toFloat:   func(s Scalar) float64 { return math.Float64frombits(uint64(s)) },
	},
}

func truncate[T uint8 | uint32 | uint64](x int64) Scalar { return Scalar(T(x)) }

func integerToFloat[T uint8 | int32 | int64](s Scalar) float64 { return float64(T(s)) }

// All returns every element type.
func All() (all []DType) {
	for d := Bool; Valid(d); d++ {
		all = append(all, d)
	}
	return all
}

// Valid reports whether d is one of the element types.
func Valid(d DType) bool { return d > 0 && int(d) < len(table) }

// String returns the name that NumPy and PyTorch use, such as "float32".
func (d DType) String() string {
	if !Valid(d) {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return table[d].name
}

// Size returns the bytes in one element.
func (d DType) Size() int { return table[d].size }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return Valid(d) && table[d].kind == float }

// IsHalf reports whether d is a float type that is stored narrow, and computed in its Accumulator.
func IsHalf(d DType) bool { return d.IsFloat() && Accumulator(d) != d }

// Accumulator returns the type in which elements of type d are summed.
func Accumulator(d DType) DType { return table[d].accumulator }

// Digits returns how many bits the significand of a float type has.
func Digits(d DType) int { return table[d].digits }

// SafetensorsName returns what that format calls d, such as "F32".
func SafetensorsName(d DType) string { return table[d].safetensors }

// Promote returns the type in which values of types a and b are combined: that
// of the later kind, or else the wider. If neither holds the other, it is their accumulator.
func Promote(a, b DType) DType {
	x, y := &table[a], &table[b]
	switch {
	case a == b || x.kind > y.kind || x.kind == y.kind && x.size > y.size:
		return a
	case x.kind < y.kind || x.size < y.size:
		return b
	}
	return x.accumulator
}
