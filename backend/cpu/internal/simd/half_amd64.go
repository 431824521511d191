package simd

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/scree-ml/scree/internal/compiler/dtype"
)

func init() {
	if cpuid.CPU.Supports(cpuid.AVX2, cpuid.F16C) {
		Halves[dtype.Float16].widen, Halves[dtype.Float16].narrow = widenFloat16, narrowFloat16
		Halves[dtype.BFloat16].widen, Halves[dtype.BFloat16].narrow = widenBFloat16, narrowBFloat16
		zipGroups = zipHalves
	}
}
