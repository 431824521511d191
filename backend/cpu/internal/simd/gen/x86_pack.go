package main

import "fmt"

// pack emits the routine that cuts rows into panels of the given width.
func (x *x86) pack(name string, width int) {
	x.line("TEXT ·%s(SB), NOSPLIT, $0-80", name)
	x.op("MOVQ", "dst_base+0(FP)", "DI")
	x.op("MOVQ", "src_base+24(FP)", "SI")
	x.op("MOVQ", "rows+48(FP)", "CX")
	x.op("MOVQ", "stride+56(FP)", "R8")
	x.op("SHLQ", "$2", "R8")
	x.op("MOVQ", "panelStride+72(FP)", "R9")

	x.label("row")
	x.op("MOVQ", "SI", "AX")
	x.op("MOVQ", "DI", "BX")
	x.op("MOVQ", "panels+64(FP)", "DX")
	x.label("panel")
	for line := 0; line < 4*width; line += 64 {
		x.op("PREFETCHT0", fmt.Sprintf("%s(R8*%d)", at(line, "AX"), prefetchRows))
	}
	for done := 0; done < width; {
		count := x.lanes
		for count > width-done {
			count /= 2
		}
		move, reg := "VMOVUPS", map[int]string{16: "Z0", 8: "Y0", 4: "X0", 2: "X0"}[count]
		if count == 2 {
			move = "VMOVQ"
		}
		x.op(move, at(4*done, "AX"), reg)
		x.op(move, reg, at(4*done, "BX"))
		done += count
	}
	x.op("ADDQ", imm(4*width), "AX")
	x.op("LEAQ", "(BX)(R9*4)", "BX")
	x.op("DECQ", "DX")
	x.op("JGT", "panel")

	x.op("ADDQ", "R8", "SI")
	x.op("ADDQ", imm(4*width), "DI")
	x.op("DECQ", "CX")
	x.op("JGT", "row")
	x.ret()
}

// transpose emits the routine that turns 8 or 16 rows into as many columns, eight columns at
// a time. Loads put each four rows in a 128-bit lane, so shuffles never cross lanes.
func (x *x86) transpose(name string, rows int) {
	row := func(base string, i int, stride, stride3 string, offset int) string {
		return at(offset, base) + []string{"", "(" + stride + "*1)", "(" + stride + "*2)", "(" + stride3 + "*1)"}[i]
	}
	sources, ahead := []string{"SI", "AX", "DX", "R14"}[:rows/4], "R12"
	prefix, insert := "Y", "VINSERTF128"
	if rows == 16 {
		prefix, insert = "Z", "VINSERTF32X4"
	}
	v := func(i int) string { return fmt.Sprint(prefix, i) }

	x.line("TEXT ·%s(SB), NOSPLIT, $0-72", name)
	x.op("MOVQ", "dst_base+0(FP)", "DI")
	x.op("MOVQ", "src_base+24(FP)", "SI")
	x.op("MOVQ", "dstStride+48(FP)", "R10")
	x.op("MOVQ", "srcStride+56(FP)", "R8")
	x.op("MOVQ", "blocks+64(FP)", "CX")
	x.op("SHLQ", "$2", "R8")
	x.op("SHLQ", "$2", "R10")
	x.op("LEAQ", "(R8)(R8*2)", "R9")
	x.op("LEAQ", "(R10)(R10*2)", "R11")
	x.op("IMUL3Q", imm(rows), "R8", "R13")

	x.label("block")
	for i, base := range sources {
		if i > 0 {
			x.op("LEAQ", "("+sources[i-1]+")(R8*4)", base)
		}
		x.op("LEAQ", "("+base+")(R13*1)", ahead) // the rows below these are wanted next
		for j := range 4 {
			x.op("PREFETCHT1", row(ahead, j, "R8", "R9", 0))
		}
	}
	for half := range 2 {
		for i := range 4 {
			x.op("VMOVUPS", row("SI", i, "R8", "R9", 16*half), fmt.Sprint("X", i))
			for lane := 1; lane < len(sources); lane++ {
				x.op(insert, imm(lane), row(sources[lane], i, "R8", "R9", 16*half), v(i), v(i))
			}
		}
		x.op("VUNPCKLPS", v(1), v(0), v(4))
		x.op("VUNPCKHPS", v(1), v(0), v(5))
		x.op("VUNPCKLPS", v(3), v(2), v(6))
		x.op("VUNPCKHPS", v(3), v(2), v(7))
		for i := range 4 {
			x.op([]string{"VUNPCKLPD", "VUNPCKHPD"}[i%2], v(6+i/2), v(4+i/2), v(i))
			x.op("VMOVUPS", v(i), row("DI", i, "R10", "R11", 0))
		}
		x.op("LEAQ", "(DI)(R10*4)", "DI")
	}
	x.op("ADDQ", "$32", "SI")
	x.op("DECQ", "CX")
	x.op("JGT", "block")
	x.ret()
}
