// Package random is the counter-based generator that every device implements:
// SplitMix64, whose n-th output is a function of the key and n alone.
package random

// Bits returns output number index of the stream that key names.
func Bits(key uint64, index int) uint64 {
	z := Skip(key, index+1)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Skip returns the key of the same stream without its first count outputs.
func Skip(key uint64, count int) uint64 { return key + uint64(count)*0x9e3779b97f4a7c15 }

// Float32 returns an output as a multiple of 2⁻²⁴ in [0, 1).
func Float32(key uint64, index int) float32 { return float32(int32(Bits(key, index)>>40)) * 0x1p-24 }

// Float64 returns that output as a multiple of 2⁻⁵³ in [0, 1).
func Float64(key uint64, index int) float64 { return float64(int64(Bits(key, index)>>11)) * 0x1p-53 }

// Int63 returns that output as an integer in [0, 2⁶³).
func Int63(key uint64, index int) int64 { return int64(Bits(key, index) >> 1) }
