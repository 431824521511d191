//go:build !amd64

package simd

func nativePairs(*Kernels) []*Kernels { return nil }
