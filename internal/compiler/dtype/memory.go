package dtype

import "unsafe"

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
