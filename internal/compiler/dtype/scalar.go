package dtype

// A Scalar holds the bits of one element in its low bytes.
type Scalar uint64

// FromFloat returns x as an element of type d.
func FromFloat(d DType, x float64) Scalar {
	switch {
	case d.IsFloat():
		return table[d].fromFloat(x)
	case d == Bool && x != 0: // even if it truncates to 0
		return 1
	}
	return table[d].fromInt(int64(x))
}

// FromInt returns x as an element of type d.
func FromInt(d DType, x int64) Scalar {
	if d.IsFloat() {
		return table[d].fromFloat(float64(x))
	}
	return table[d].fromInt(x)
}

// Float returns the element, of type d, as a float64.
func (s Scalar) Float(d DType) float64 { return table[d].toFloat(s) }
