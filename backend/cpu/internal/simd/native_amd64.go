package simd

import "golang.org/x/sys/cpu"

func native() []*Kernels {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ:
		return []*Kernels{&avx512, &avx2}
	}
	return []*Kernels{&avx2}
}
