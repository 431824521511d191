package dtype

import (
	"math"

	"github.com/x448/float16"
)

// ToFloat16 returns the bits of the float16 nearest to x.
func ToFloat16(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// FromFloat16 returns the float16 with the given bits.
func FromFloat16(bits uint16) float32 { return float16.Frombits(bits).Float32() }

// ToBFloat16 returns the bits of the bfloat16 nearest to x, ties to even.
func ToBFloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if bits&0x7fffffff > 0x7f800000 {
		return 0x7fc0 // rounding could carry a NaN's payload into infinity
	}
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}

// FromBFloat16 returns the bfloat16 with the given bits.
func FromBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }
