package main

import (
	"fmt"
	"math"
)

// emitInt16 writes the routines of simd.Int16, and returns their Go declarations.
func emitInt16() string {
	x, decls, tables := avx2(), new(file), ""
	x.line("%s", asmHeader)
	x.quantize(declare(x, decls, "avx2Quantize", "(dst, src []float32, pairs, stride int)"))
	for _, name := range []string{"avx2", "avx2VNNI", "avx512", "avx512VNNI"} {
		set, table := avx2(), "nil"
		if name[3] == '5' {
			set = avx512()
		}
		for rows := 1; rows <= set.tileRows; rows++ {
			tile := declare(set, decls, fmt.Sprint(name, "Int16Tile", rows), "(t *Int16Tile)")
			set.int16Tile(tile, rows, name[len(name)-1] == 'I')
			table += ", " + tile
		}
		x.WriteString(set.String())
		tables += fmt.Sprintf("var %sInt16Tiles = []func(*Int16Tile){%s}\n", name, table)
	}
	write("int16_amd64.s", []byte(x.String()))
	return decls.String() + tables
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
	set := func(register, value string) {
		x.op("MOVL", value, "AX")
		x.op("VMOVD", "AX", "X15")
		x.op("VPBROADCASTD", "X15", register)
	}
	number := func(value float32) string { return fmt.Sprintf("$0x%08x", math.Float32bits(value)) }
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
	set("Y14", "$0x7fffffff")
	set("Y13", number(math.MaxInt16))
	both(func(_ int, v func(int) string) {
		set(v(0), "$const_leastLargestBits")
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
	for i, value := range []string{"$const_normSlack", "$const_normLimit", imm(1 << 15)} {
		set(x.reg(10+i), value)
		x.op("VCVTDQ2PS", x.reg(10+i), x.reg(10+i))
	}
	both(func(offset int, v func(int) string) {
		x.op("VCVTDQ2PS", v(2), v(2))
		x.op("VSQRTPS", v(2), v(2))
		x.op("VADDPS", "Y10", v(2), v(2))
		x.op("VDIVPS", v(2), "Y11", v(2))
		x.op("VMINPS", "Y13", v(2), v(2))
		x.op("VCVTTPS2DQ", v(2), v(2))
		x.op("VCVTDQ2PS", v(2), v(4))
		x.op("VDIVPS", v(4), "Y12", v(4))
		x.op("VDIVPS", v(0), v(4), v(4))
		x.op("VMOVUPS", v(4), at(offset, "DI"))
		x.op("VPSLLD", "$16", v(2), v(4))
		x.op("VPOR", v(4), v(2), v(2))
	})
	eachPair("shrink", func(offset int, v func(int) string) {
		x.op("VPMULHRSW", at(offset, "DI"), v(2), v(4))
		x.op("VMOVDQU", v(4), at(offset, "DI"))
	})
	x.ret()
}

// dotInt16 is VNNI's instruction. Go's assembler has only the form that needs AVX-512.
func (x *x86) dotInt16(sum, a, b int) {
	if x.wide() {
		x.op("VPDPWSSD", x.reg(b), x.reg(a), x.reg(sum))
		return
	}
	x.raw(fmt.Sprintf("{vex} vpdpwssd ymm%d, ymm%d, ymm%d", sum, a, b),
		0xc4, ^sum>>3&1<<7|0x40|^b>>3&1<<5|0x02, ^a&15<<3|0x05, 0x52, 0xc0|sum&7<<3|b&7)
}

// int16Tile emits the micro-kernel for the given rows. Its registers are:
//
//	DI       the Int16Tile
//	SI, BX   the current pair of the left operand's first row, and the right operand's current row
//	R8       the current block of the left operand; R9 counts the blocks, and CX the pairs
//	R10, R11 what the block's result is added to, or 0, and its stride
//	R12      the byte offset of the current panel's columns in Out and Start; R14 is its number
//	R13      the next strip of the left operand, which is fetched ahead
func (x *x86) int16Tile(name string, rows int, vnni bool) {
	const unrolled = 8
	vectors, rowBytes := x.tileVectors, x.tileVectors*x.bytes()
	sum := func(row, vector int) int { return vectors*row + vector }
	right := func(vector int) int { return x.registers - 1 - vector }
	spare := func(i int) int { return x.registers - 1 - vectors - i }
	field := func(name string) string { return "Int16Tile_" + name + "(DI)" }
	broadcast := func(row, pair, to int) {
		x.op("VBROADCASTSS", fmt.Sprintf("(%d*const_Int16LeftStride+%d)(SI)", 4*row, 4*pair), x.reg(to))
	}
	loadRight := func(pair int) {
		for vector := range vectors {
			x.op("VMOVUPS", at(pair*rowBytes+vector*x.bytes(), "BX"), x.reg(right(vector)))
		}
	}
	eachSum := func(base, stride string, do func(sum, place string)) {
		x.op("LEAQ", "("+base+")(R12*1)", "AX")
		for row := range rows {
			for vector := range vectors {
				do(x.reg(sum(row, vector)), at(vector*x.bytes(), "AX"))
			}
			x.op("LEAQ", "(AX)("+stride+"*4)", "AX")
		}
	}
	multiplyRow := func(row, pair int) {
		a := spare(row % 2)
		broadcast(row, pair, a)
		for vector := 0; vector < vectors; vector += 2 {
			if vnni {
				x.dotInt16(sum(row, vector), a, right(vector))
				x.dotInt16(sum(row, vector+1), a, right(vector+1))
				continue
			}
			// Two products and then two sums are a tenth faster than one of each in turn.
			products := []int{spare(1 - row%2), a}
			if x.wide() {
				products = []int{spare(2), spare(3)}
			}
			for i, product := range products {
				x.op("VPMADDWD", x.reg(right(vector+i)), x.reg(a), x.reg(product))
			}
			for i, product := range products {
				x.op("VPADDD", x.reg(product), x.reg(sum(row, vector+i)), x.reg(sum(row, vector+i)))
			}
		}
	}

	x.line("TEXT ·%s(SB), NOSPLIT, $0-8", name)
	x.op("MOVQ", "t+0(FP)", "DI")
	x.op("XORQ", "R12", "R12")
	x.op("XORQ", "R14", "R14")

	x.label("panel")
	x.op("MOVQ", field("Out"), "R10")
	x.op("MOVQ", field("OutStride"), "R11")
	x.op("LEAQ", "(R10)(R12*1)", "AX")
	for range rows {
		for line := 0; line < rowBytes; line += 64 {
			x.op("PREFETCHT0", at(line, "AX"))
		}
		x.op("LEAQ", "(AX)(R11*4)", "AX")
	}
	x.op("MOVQ", field("Start"), "R10")
	x.op("MOVQ", field("StartStride"), "R11")
	x.op("MOVQ", field("Left"), "R8")
	x.op("MOVQ", field("Blocks"), "R9")
	x.op("MOVQ", field("PanelStride"), "AX")
	x.op("IMULQ", "R14", "AX")
	x.op("MOVQ", field("Right"), "BX")
	x.op("LEAQ", "(BX)(AX*4)", "BX")

	x.label("block")
	for i := range vectors * rows {
		x.op("VXORPS", x.reg(i), x.reg(i), x.reg(i))
	}
	x.op("MOVQ", "R8", "SI")
	x.op("MOVQ", "R14", "R13")
	x.op("ANDQ", "$3", "R13") // four panels fetch a quarter each
	x.op("SHLQ", "$10", "R13")
	x.op("LEAQ", fmt.Sprintf("(%d*const_Int16LeftStride)(R8)(R13*1)", 4*x.tileRows), "R13")
	x.op("MOVQ", field("Pairs"), "CX")
	x.op("PCALIGN", "$64")
	x.label("pairs")
	for pair := range unrolled {
		loadRight(pair)
		for row := range rows {
			multiplyRow(row, pair)
		}
	}
	x.op("PREFETCHT1", "(R13)")
	x.op("ADDQ", "$64", "R13")
	x.op("ADDQ", imm(4*unrolled), "SI")
	x.op("ADDQ", imm(unrolled*rowBytes), "BX")
	x.op("SUBQ", imm(unrolled), "CX")
	x.op("JGT", "pairs")

	loadRight(0) // the scales
	x.op("ADDQ", imm(rowBytes), "BX")
	for row := range rows {
		broadcast(row, 0, spare(0))
		for vector := range vectors {
			s := x.reg(sum(row, vector))
			x.op("VCVTDQ2PS", s, s)
			x.op("VMULPS", x.reg(spare(0)), s, s)
			x.op("VMULPS", x.reg(right(vector)), s, s)
		}
	}
	x.op("TESTQ", "R10", "R10")
	x.op("JEQ", "store")
	eachSum("R10", "R11", func(sum, place string) { x.op("VADDPS", place, sum, sum) })
	x.label("store")
	x.op("MOVQ", field("Out"), "R10")
	x.op("MOVQ", field("OutStride"), "R11")
	eachSum("R10", "R11", func(sum, place string) { x.op("VMOVUPS", sum, place) })
	x.op("MOVQ", field("LeftBlockStride"), "AX")
	x.op("LEAQ", "(R8)(AX*4)", "R8")
	x.op("DECQ", "R9")
	x.op("JGT", "block")

	x.op("ADDQ", imm(rowBytes), "R12")
	x.op("INCQ", "R14")
	x.op("CMPQ", "R14", field("Panels"))
	x.op("JLT", "panel")
	x.ret()
}
