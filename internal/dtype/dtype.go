// Package dtype names the element types and converts the 16-bit floats.
package dtype

import (
	"fmt"
	"unsafe"
)

// A DType is the type of a tensor's elements.
type DType uint8

// The element types, in the order in which they promote.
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

var names = [...]string{
	Bool: "bool", Uint8: "uint8", Int32: "int32", Int64: "int64",
	Float16: "float16", BFloat16: "bfloat16", Float32: "float32", Float64: "float64",
}

var sizes = [...]int{Bool: 1, Uint8: 1, Int32: 4, Int64: 8, Float16: 2, BFloat16: 2, Float32: 4, Float64: 8}

// String returns the name that NumPy and PyTorch use, such as "float32".
func (d DType) String() string {
	if !Valid(d) {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return names[d]
}

// Size returns the bytes in one element.
func (d DType) Size() int { return sizes[d] }

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return d >= Float16 }

// Valid reports whether d is one of the element types.
func Valid(d DType) bool { return d >= Bool && d <= Float64 }

// IsHalf reports whether d is a 16-bit float.
func IsHalf(d DType) bool { return d == Float16 || d == BFloat16 }

// Promote returns the type in which values of types a and b are combined.
func Promote(a, b DType) DType {
	if a != b && IsHalf(a) && IsHalf(b) {
		return Float32
	}
	return max(a, b)
}

// Bytes returns the memory of values.
func Bytes[T any](values []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(zero)))
}

// View returns memory, which must be aligned for T, as elements.
func View[T any](memory []byte) []T {
	var zero T
	if len(memory) < int(unsafe.Sizeof(zero)) {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/int(unsafe.Sizeof(zero)))
}
