//go:build !linux

package simd

func permitAMX() bool { return false }
