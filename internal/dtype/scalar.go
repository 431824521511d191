package dtype

import "math"

// A Scalar holds the bits of one element in its low bytes.
type Scalar uint64

// FromFloat returns x as an element of type d.
func FromFloat(d DType, x float64) Scalar {
	switch d {
	case Float16:
		return Scalar(ToFloat16(float32(x)))
	case BFloat16:
		return Scalar(ToBFloat16(float32(x)))
	case Float32:
		return Scalar(math.Float32bits(float32(x)))
	case Float64:
		return Scalar(math.Float64bits(x))
	case Bool:
		if x != 0 {
			return 1
		}
	}
	return FromInt(d, int64(x))
}

// FromInt returns x as an element of type d.
func FromInt(d DType, x int64) Scalar {
	switch d {
	case Bool:
		return min(Scalar(x), 1)
	case Uint8:
		return Scalar(uint8(x))
	case Int32:
		return Scalar(uint32(x))
	case Int64:
		return Scalar(x)
	}
	return FromFloat(d, float64(x))
}

// Float returns the element, of type d, as a float64.
func (s Scalar) Float(d DType) float64 {
	switch d {
	case Float16:
		return float64(FromFloat16(uint16(s)))
	case BFloat16:
		return float64(FromBFloat16(uint16(s)))
	case Float32:
		return float64(math.Float32frombits(uint32(s)))
	case Float64:
		return math.Float64frombits(uint64(s))
	case Int32:
		return float64(int32(s))
	}
	return float64(int64(s))
}
