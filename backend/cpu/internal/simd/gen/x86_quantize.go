package main

import (
	"fmt"
	"math"
)

// splat sets every lane of a register to an immediate. It overwrites AX and X15.
func (x *x86) splat(register, value string) {
	x.op("MOVL", value, "AX")
	x.op("VMOVD", "AX", "X15")
	x.op("VPBROADCASTD", "X15", register)
}

func floatBits(value float32) string { return fmt.Sprintf("$0x%08x", math.Float32bits(value)) }

// acrossLanes combines the lanes of a register into each of them. It overwrites Y15.
func (x *x86) acrossLanes(combine, register string) {
	x.op("VPERM2I128", "$1", register, register, "Y15")
	x.op(combine, "Y15", register, register)
	for _, order := range []string{"$0x4e", "$0xb1"} {
		x.op("VPSHUFD", order, register, "Y15")
		x.op(combine, "Y15", register, register)
	}
}

// quantizeConstants fills Y10 to Y13 for shrinkFactor, and Y14 with the mask of a magnitude.
func (x *x86) quantizeConstants() {
	for i, value := range []string{"$const_normSlack", "$const_normLimit", imm(1 << 15), imm(math.MaxInt16)} {
		x.splat(x.reg(10+i), value)
		x.op("VCVTDQ2PS", x.reg(10+i), x.reg(10+i))
	}
	x.splat("Y14", "$0x7fffffff")
}

// shrinkFactor turns sums of squares into the factors that shrink the integers, in both halves of each lane.
func (x *x86) shrinkFactor(squares, inverse, scale string) {
	x.op("VCVTDQ2PS", squares, squares)
	x.op("VSQRTPS", squares, squares)
	x.op("VADDPS", "Y10", squares, squares)
	x.op("VDIVPS", squares, "Y11", squares)
	x.op("VMINPS", "Y13", squares, squares)
	x.op("VCVTTPS2DQ", squares, squares)
	x.op("VCVTDQ2PS", squares, scale)
	x.op("VDIVPS", scale, "Y12", scale)
	x.op("VDIVPS", inverse, scale, scale)
	x.op("VPSLLD", "$16", squares, "Y15")
	x.op("VPOR", "Y15", squares, squares)
}

// quantize emits simd.Int16.Quantize, as three passes over two vectors of columns.
//
//	SI, DI  the current rows of src and dst; R8 is the stride, in bytes
//	Y0, Y1  the largest magnitudes, and then their inverses
//	Y2, Y3  the sums of squares, and then the factors that shrink the integers
func (x *x86) quantize(name string) {
	both := func(do func(offset int, v func(first int) string)) {
		for half := range 2 {
			do(32*half, func(first int) string { return x.reg(first + half) })
		}
	}
	eachPair := func(label string, body func(offset int, v func(int) string)) {
		x.op("MOVQ", "dst_base+0(FP)", "DI")
		x.op("MOVQ", "src_base+24(FP)", "SI")
		x.op("MOVQ", "pairs+48(FP)", "CX")
		x.label(label)
		both(body)
		x.op("LEAQ", "(SI)(R8*2)", "SI")
		x.op("ADDQ", "R8", "DI")
		x.op("DECQ", "CX")
		x.op("JGT", label)
	}
	x.line("TEXT ·%s(SB), NOSPLIT, $0-64", name)
	x.op("MOVQ", "stride+56(FP)", "R8")
	x.op("SHLQ", "$2", "R8")
	x.quantizeConstants()
	both(func(_ int, v func(int) string) {
		x.splat(v(0), "$const_leastLargestBits")
		x.op("VPXOR", v(2), v(2), v(2))
	})
	eachPair("largest", func(offset int, v func(int) string) {
		x.op("VPAND", at(offset, "SI"), "Y14", v(4))
		x.op("VPAND", at(offset, "SI")+"(R8*1)", "Y14", v(6))
		x.op("VPMAXUD", v(4), v(6), v(4))
		x.op("VPMAXUD", v(4), v(0), v(0))
	})
	both(func(_ int, v func(int) string) { x.op("VDIVPS", v(0), "Y13", v(0)) })
	eachPair("round", func(offset int, v func(int) string) {
		x.op("VMULPS", at(offset, "SI"), v(0), v(4))
		x.op("VMULPS", at(offset, "SI")+"(R8*1)", v(0), v(6))
		x.op("VCVTPS2DQ", v(4), v(4))
		x.op("VCVTPS2DQ", v(6), v(6))
		x.op("VPSLLD", "$16", v(6), v(6))
		x.op("VPBLENDW", "$0xaa", v(6), v(4), v(4))
		x.op("VMOVDQU", v(4), at(offset, "DI"))
		x.op("VPSRAW", "$const_normShift", v(4), v(4))
		x.op("VPMADDWD", v(4), v(4), v(4))
		x.op("VPADDD", v(4), v(2), v(2))
	})
	both(func(offset int, v func(int) string) {
		x.shrinkFactor(v(2), v(0), v(4))
		x.op("VMOVUPS", v(4), at(offset, "DI"))
	})
	eachPair("shrink", func(offset int, v func(int) string) {
		x.op("VPMULHRSW", at(offset, "DI"), v(2), v(4))
		x.op("VMOVDQU", v(4), at(offset, "DI"))
	})
	x.ret()
}

// largestOfTwo takes two vectors into the largest magnitudes of Y0.
func (x *x86) largestOfTwo(first, second string) {
	x.op("VPAND", first, "Y14", "Y4")
	x.op("VPAND", second, "Y14", "Y6")
	x.op("VPMAXUD", "Y4", "Y6", "Y4")
	x.op("VPMAXUD", "Y4", "Y0", "Y0")
}

// roundTwo leaves in Y4 the integers of two vectors, times Y0.
func (x *x86) roundTwo(first, second string) {
	x.op("VMULPS", first, "Y0", "Y4")
	x.op("VMULPS", second, "Y0", "Y6")
	x.op("VCVTPS2DQ", "Y4", "Y4")
	x.op("VCVTPS2DQ", "Y6", "Y6")
	x.op("VPACKSSDW", "Y6", "Y4", "Y4")
	x.op("VPERMQ", "$0xd8", "Y4", "Y4")
}

// quantizeRows emits simd.Int16.QuantizeRows, as three passes over the rows. Between them the
// stack has a word for each row, so that the divisions take a vector of rows at a time.
//
//	R9, R10  the ends of the current rows of src and dst; DX is their number, and R8 src's stride in bytes
//	CX       the current place in dst's row, as a negative number of bytes, from -R12
//	R11      the bytes of a row of src
func (x *x86) quantizeRows(name string) {
	const inverses, factors, scales, frame = 0, 64, 128, 192
	word := func(list int) string { return at(list, "SP") + "(DX*4)" }
	low, high, result := "(R9)(CX*2)", "32(R9)(CX*2)", "(R10)(CX*1)"
	pass := func(label string, before, body, after func()) {
		x.op("MOVQ", "dst_base+0(FP)", "R10")
		x.op("ADDQ", "R12", "R10")
		x.op("MOVQ", "src_base+24(FP)", "R9")
		x.op("ADDQ", "R11", "R9")
		x.op("XORQ", "DX", "DX")
		x.label(label + "Row")
		x.op("MOVQ", "R12", "CX")
		x.op("NEGQ", "CX")
		before()
		x.label(label)
		body()
		x.op("ADDQ", "$32", "CX")
		x.op("JLT", label)
		after()
		x.op("ADDQ", "R8", "R9")
		x.op("ADDQ", "$(4*const_Int16LeftStride)", "R10")
		x.op("INCQ", "DX")
		x.op("CMPQ", "DX", "rows+64(FP)")
		x.op("JLT", label+"Row")
	}
	eachVector := func(do func(of func(list int) string)) {
		for half := range 2 {
			do(func(list int) string { return at(list+32*half, "SP") })
		}
	}
	x.line("TEXT ·%s(SB), NOSPLIT, $%d-72", name, frame)
	x.op("MOVQ", "stride+56(FP)", "R8")
	x.op("SHLQ", "$2", "R8")
	x.op("MOVQ", "pairs+48(FP)", "R12")
	x.op("SHLQ", "$2", "R12")
	x.op("LEAQ", "(R12)(R12*1)", "R11")
	x.quantizeConstants()
	x.splat("Y9", "$const_leastLargestBits")
	eachVector(func(of func(int) string) { // rows that are not there must not be denormals, which are slow
		x.op("VMOVUPS", "Y13", of(inverses))
		x.op("VMOVUPS", "Y13", of(factors))
	})

	pass("largest", func() { x.op("VMOVDQA", "Y9", "Y0") }, func() { x.largestOfTwo(low, high) }, func() {
		x.acrossLanes("VPMAXUD", "Y0")
		x.op("VMOVSS", "X0", word(inverses))
	})
	eachVector(func(of func(int) string) {
		x.op("VDIVPS", of(inverses), "Y13", "Y0")
		x.op("VMOVUPS", "Y0", of(inverses))
	})
	pass("round", func() {
		x.op("VBROADCASTSS", word(inverses), "Y0")
		x.op("VPXOR", "Y2", "Y2", "Y2")
		x.op("LEAQ", "(R9)(R11*1)", "SI")
	}, func() {
		x.op("PREFETCHT0", "(SI)(CX*2)") // the rows' next block
		x.roundTwo(low, high)
		x.op("VMOVDQU", "Y4", result)
		x.op("VPSRAW", "$const_normShift", "Y4", "Y4")
		x.op("VPMADDWD", "Y4", "Y4", "Y4")
		x.op("VPADDD", "Y4", "Y2", "Y2")
	}, func() {
		x.acrossLanes("VPADDD", "Y2")
		x.op("VMOVSS", "X2", word(factors))
	})
	eachVector(func(of func(int) string) {
		x.op("VMOVUPS", of(factors), "Y2")
		x.shrinkFactor("Y2", of(inverses), "Y4")
		x.op("VMOVUPS", "Y2", of(factors))
		x.op("VMOVUPS", "Y4", of(scales))
	})
	pass("shrink", func() { x.op("VBROADCASTSS", word(factors), "Y2") }, func() {
		x.op("VPMULHRSW", result, "Y2", "Y4")
		x.op("VMOVDQU", "Y4", result)
	}, func() {
		x.op("MOVL", word(scales), "AX")
		x.op("MOVL", "AX", "(R10)")
	})
	x.ret()
}

// roundVector emits simd.Int16.RoundVector.
func (x *x86) roundVector(name string) {
	pass := func(label string, elements int, body func()) {
		x.op("MOVQ", "x_base+24(FP)", "SI")
		x.op("MOVQ", "x_len+32(FP)", "CX")
		x.label(label)
		body()
		x.op("ADDQ", imm(4*elements), "SI")
		x.op("SUBQ", imm(elements), "CX")
		x.op("JGT", label)
	}
	x.line("TEXT ·%s(SB), NOSPLIT, $0-52", name)
	x.op("MOVQ", "dst_base+0(FP)", "DI")
	x.splat("Y14", "$0x7fffffff")
	x.splat("Y0", "$const_leastLargestBits")
	pass("largest", 16, func() { x.largestOfTwo("(SI)", "32(SI)") })
	x.acrossLanes("VPMAXUD", "Y0")
	x.splat("Y13", "$const_vectorRange")
	x.op("VCVTDQ2PS", "Y13", "Y13")
	x.op("VDIVPS", "Y0", "Y13", "Y0")
	pass("round", 32, func() {
		for half := range 2 {
			x.roundTwo(at(32*half, "SI"), at(32*half+64, "SI"))
			x.op("VMOVDQU", "Y4", at(32*half, "DI"))
		}
		x.op("ADDQ", "$64", "DI")
	})
	x.splat("Y1", floatBits(1.0/256))
	x.op("VDIVPS", "Y0", "Y1", "Y0")
	x.op("VMOVSS", "X0", "ret+48(FP)")
	x.ret()
}
