package main

import "strings"

// emitHalves writes the conversions of the half types, and returns their Go declarations.
// Memory bounds them, so AVX2 serves AVX-512 too.
func emitHalves() string {
	x, decls := avx2(), new(file)
	x.line("%s", asmHeader)
	loop := func(name, params string, constants []uint32, body func()) {
		slices := strings.Count(params, ",") + 1
		x.line("TEXT ·%s(SB), NOSPLIT, $0-%d", declare(x, decls, name, params), 24*slices)
		x.op("MOVQ", "dst_base+0(FP)", "DI")
		x.op("MOVQ", "dst_len+8(FP)", "CX")
		x.op("MOVQ", "x_base+24(FP)", "SI")
		if slices > 2 {
			x.op("MOVQ", "y_base+48(FP)", "DX")
		}
		x.op("XORQ", "AX", "AX")
		for i, bits := range constants {
			x.op("VBROADCASTSS", x.constant(bits), x.reg(8+i))
		}
		x.label("group")
		body()
		x.op("ADDQ", imm(x.lanes), "AX")
		x.op("CMPQ", "AX", "CX")
		x.op("JLT", "group")
		x.ret()
	}
	const widening, narrowing = "(dst []float32, x []uint16)", "(dst []uint16, x []float32)"
	loop("widenFloat16", widening, nil, func() {
		x.op("VCVTPH2PS", "(SI)(AX*2)", "Y0")
		x.op("VMOVUPS", "Y0", "(DI)(AX*4)")
	})
	loop("narrowFloat16", narrowing, nil, func() {
		x.op("VMOVUPS", "(SI)(AX*4)", "Y0")
		x.op("VCVTPS2PH", "$0", "Y0", "(DI)(AX*2)")
	})
	loop("widenBFloat16", widening, nil, func() {
		x.op("VPMOVZXWD", "(SI)(AX*2)", "Y0")
		x.op("VPSLLD", "$16", "Y0", "Y0")
		x.op("VMOVUPS", "Y0", "(DI)(AX*4)")
	})
	const one, belowHalf, nan = "Y8", "Y9", "Y10"
	loop("narrowBFloat16", narrowing, []uint32{1, 0x7fff, 0x7fc0}, func() {
		x.op("VMOVUPS", "(SI)(AX*4)", "Y0")
		x.op("VPSRLD", "$16", "Y0", "Y1")
		x.op("VPAND", one, "Y1", "Y1")
		x.op("VPADDD", belowHalf, "Y1", "Y1")
		x.op("VPADDD", "Y0", "Y1", "Y1")
		x.op("VPSRLD", "$16", "Y1", "Y1")
		x.op("VCMPPS", imm(unordered), "Y0", "Y0", "Y0")
		x.op("VBLENDVPS", "Y0", nan, "Y1", "Y1")
		x.op("VEXTRACTI128", "$1", "Y1", "X0")
		x.op("VPACKUSDW", "X0", "X1", "X1")
		x.op("VMOVUPS", "X1", "(DI)(AX*2)")
	})
	loop("zipHalves", "(dst []uint32, x, y []uint16)", nil, func() {
		x.op("VPMOVZXWD", "(SI)(AX*2)", "Y0")
		x.op("VPMOVZXWD", "(DX)(AX*2)", "Y1")
		x.op("VPSLLD", "$16", "Y1", "Y1")
		x.op("VPOR", "Y1", "Y0", "Y0")
		x.op("VMOVUPS", "Y0", "(DI)(AX*4)")
	})
	x.data()
	write("half_amd64.s", []byte(x.String()))
	return decls.String()
}
