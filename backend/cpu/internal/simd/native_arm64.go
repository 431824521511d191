package simd

// Every arm64 CPU has NEON.
func native() []*Kernels { return []*Kernels{&neon} }
