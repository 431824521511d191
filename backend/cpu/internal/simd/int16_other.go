//go:build !amd64

package simd

func nativeInt16(*Kernels) []*Int16 { return nil }
