package main

import "fmt"

// A tile is two vectors wide, and as many rows high as the registers allow.
func (x *x86) tileSize() (rows, cols int) { return x.tileRows, 2 * x.lanes }

func (x *x86) tile(name string, rows int) {
	x.tileWith(name, rows, func(sum, a, b int) { x.op("VFMADD231PS", x.reg(b), x.reg(a), x.reg(sum)) })
}

// tileWith emits the micro-kernel for the given number of rows. Its registers are:
//
//	DI       the Tile
//	SI, R13  rows 0 and 6 of the left operand; R8, R9 and R10 hold 1, 3 and 5
//	         row strides, which address the other rows, and R11 the column stride
//	BX       the right operand's current row
//	R12      the byte offset of the current panel's columns in Out and Addend
//	R14      the number of the current panel
//	AX       what is fetched ahead; DX is the row of Out to fetch, until CX is down to R15
func (x *x86) tileWith(name string, rows int, multiplyAdd func(sum, a, b int)) {
	sum := func(row, half int) string { return x.reg(2*row + half) }
	right, left := []int{x.registers - 1, x.registers - 2}, []int{x.registers - 3, x.registers - 4}
	rowBytes := 2 * x.bytes()
	// eachRow walks AX down the current panel's rows of Out or Addend.
	eachRow := func(field string, do func(row, half int, place string)) {
		x.op("MOVQ", "Tile_"+field+"(DI)", "AX")
		x.op("MOVQ", "Tile_"+field+"Stride(DI)", "DX")
		x.op("ADDQ", "R12", "AX")
		for row := range rows {
			do(row, 0, "(AX)")
			do(row, 1, at(x.bytes(), "AX"))
			if row < rows-1 {
				x.op("LEAQ", "(AX)(DX*4)", "AX")
			}
		}
	}
	add := func(row, half int, place string) { x.op("VADDPS", place, sum(row, half), sum(row, half)) }
	// A known step between the left operand's columns saves an addition for each.
	steps := func(count, step int) {
		advance := func(by string) {
			for _, base := range []string{"SI", "R13"}[:(rows+5)/6] {
				x.op("ADDQ", by, base)
			}
		}
		for k := range count {
			x.op("VMOVUPS", at(k*rowBytes, "BX"), x.reg(right[0]))
			x.op("VMOVUPS", at(k*rowBytes+x.bytes(), "BX"), x.reg(right[1]))
			for line := 0; line < rowBytes && (x.wide() || rows < x.tileRows); line += 64 {
				x.op("PREFETCHT0", at((k+prefetchRows)*rowBytes+line, "BX"))
			}
			for row := range rows {
				base := at(4*k*step, []string{"SI", "R13"}[row/6])
				x.op("VBROADCASTSS", base+[]string{"", "(R8*1)", "(R8*2)", "(R9*1)", "(R8*4)", "(R10*1)"}[row%6], x.reg(left[row%2]))
				multiplyAdd(2*row, left[row%2], right[0])
				multiplyAdd(2*row+1, left[row%2], right[1])
			}
			if step == 0 {
				advance("R11")
			}
		}
		if step > 0 {
			advance(imm(4 * count * step))
			for range count / 4 {
				x.op("PREFETCHT1", "(AX)")
				x.op("ADDQ", "$64", "AX")
			}
		}
		x.op("ADDQ", imm(count*rowBytes), "BX")
		x.op("SUBQ", imm(count), "CX")
	}
	loop := func(label, next string, count, step int) {
		x.op("CMPQ", "CX", imm(count))
		x.op("JLT", next)
		x.op("PCALIGN", "$32")
		x.label(label)
		steps(count, step)
		x.op("CMPQ", "CX", imm(count))
		x.op("JGE", label)
	}
	fetchRow := func(base string) {
		x.op("PREFETCHT0", at(0, base))
		x.op("PREFETCHT0", at(rowBytes-4, base))
		if x.wide() { // an unaligned row touches three cache lines
			x.op("PREFETCHT0", at(x.bytes(), base))
		}
	}
	// Fetching a wide tile of Out all at once takes more fill buffers than there are, and
	// stalls. So a deep product fetches a row after every few steps.
	const stepsPerRow = 8
	gradual := x.wide() && rows == x.tileRows
	fetchGradually := func(label, next string, step int) {
		x.op("LEAQ", at(-stepsPerRow*rows, "CX"), "R15")
		x.op("TESTQ", "R15", "R15")
		x.op("JLT", next)
		x.op("MOVQ", "Tile_Out(DI)", "DX")
		x.op("ADDQ", "R12", "DX")
		x.label(label)
		fetchRow("DX")
		for range 4 { // the bytes of an element
			x.op("ADDQ", "Tile_OutStride(DI)", "DX")
		}
		steps(stepsPerRow, step)
		x.op("CMPQ", "CX", "R15")
		x.op("JGT", label)
		x.label(next)
	}

	x.line("TEXT ·%s(SB), NOSPLIT, $0-8", name)
	x.op("MOVQ", "t+0(FP)", "DI")
	x.op("MOVQ", "Tile_LeftRowStride(DI)", "R8")
	x.op("SHLQ", "$2", "R8")
	x.op("LEAQ", "(R8)(R8*2)", "R9")
	x.op("LEAQ", "(R8)(R8*4)", "R10")
	x.op("MOVQ", "Tile_LeftColStride(DI)", "R11")
	x.op("SHLQ", "$2", "R11")
	x.op("XORQ", "R12", "R12")
	x.op("XORQ", "R14", "R14")

	x.label("panel")
	if gradual {
		x.op("CMPQ", "Tile_Depth(DI)", imm(stepsPerRow*rows))
		x.op("JGE", "fetched")
	}
	eachRow("Out", func(_, half int, _ string) {
		if half == 0 {
			fetchRow("AX")
		}
	})
	if gradual {
		x.label("fetched")
	}
	for i := range 2 * rows {
		x.op("VXORPS", x.reg(i), x.reg(i), x.reg(i))
	}
	x.op("MOVQ", "Tile_Left(DI)", "SI")
	if rows > 6 {
		x.op("LEAQ", "(SI)(R9*2)", "R13")
	}
	x.op("MOVQ", "Tile_PanelStride(DI)", "AX")
	x.op("IMULQ", "R14", "AX")
	x.op("MOVQ", "Tile_Right(DI)", "BX")
	x.op("LEAQ", "(BX)(AX*4)", "BX")
	x.op("MOVQ", "Tile_Depth(DI)", "CX")
	if rows == x.tileRows {
		x.op("MOVQ", "CX", "AX") // each panel fetches 16 bytes for each step of the inner dimension
		x.op("IMULQ", "R14", "AX")
		x.op("SHLQ", "$4", "AX")
		x.op("ADDQ", "Tile_Ahead(DI)", "AX")
		for _, step := range []int{1, x.tileRows} {
			other := fmt.Sprint("notBy", step)
			x.op("CMPQ", "R11", imm(4*step))
			x.op("JNE", other)
			if gradual {
				fetchGradually(fmt.Sprint("fetchBy", step), fmt.Sprint("fetchedBy", step), step)
			}
			loop(fmt.Sprint("by", step), "rest", 4, step)
			x.op("JMP", "rest")
			x.label(other)
		}
	}
	if rows == x.tileRows || rows == 1 {
		loop("many", "rest", 4, 0)
		x.label("rest")
	}
	loop("one", "summed", 1, 0)
	x.label("summed")

	x.op("CMPB", "Tile_Accumulate(DI)", "$0")
	x.op("JEQ", "addend")
	eachRow("Out", add)
	x.label("addend")
	x.op("CMPQ", "Tile_Addend(DI)", "$0")
	x.op("JEQ", "store")
	eachRow("Addend", add)
	x.label("store")
	eachRow("Out", func(row, half int, place string) { x.op("VMOVUPS", sum(row, half), place) })

	x.op("ADDQ", imm(rowBytes), "R12")
	x.op("INCQ", "R14")
	x.op("CMPQ", "R14", "Tile_Panels(DI)")
	x.op("JLT", "panel")
	x.ret()
}

// prefetchRows is how far ahead rows are fetched, in the tile and in packing.
const prefetchRows = 8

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

// transpose emits the routine that turns eight rows into eight columns, in
// 8×8 blocks. Loads pair the 128-bit halves, so shuffles never cross them.
func (x *x86) transpose(name string) {
	row := func(i int, first, fifth, stride, stride3 string, offset int) string {
		base := at(offset, []string{first, fifth}[i/4])
		return base + []string{"", "(" + stride + "*1)", "(" + stride + "*2)", "(" + stride3 + "*1)"}[i%4]
	}
	y := func(i int) string { return fmt.Sprint("Y", i) }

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

	x.label("block")
	x.op("LEAQ", "(SI)(R8*4)", "AX")
	x.op("LEAQ", "(DI)(R10*4)", "BX")
	// The next eight rows are wanted next. A block is half a cache line of each.
	x.op("LEAQ", "(SI)(R8*8)", "R12")
	x.op("LEAQ", "(AX)(R8*8)", "R13")
	for i := range 8 {
		x.op("PREFETCHT1", row(i, "R12", "R13", "R8", "R9", 0))
	}
	for half := range 2 {
		for i := range 4 {
			x.op("VMOVUPS", row(i, "SI", "AX", "R8", "R9", 16*half), fmt.Sprint("X", i))
			x.op("VINSERTF128", "$1", row(i+4, "SI", "AX", "R8", "R9", 16*half), y(i), y(i))
		}
		x.op("VUNPCKLPS", y(1), y(0), y(4))
		x.op("VUNPCKHPS", y(1), y(0), y(5))
		x.op("VUNPCKLPS", y(3), y(2), y(6))
		x.op("VUNPCKHPS", y(3), y(2), y(7))
		for i := range 4 {
			x.op([]string{"VUNPCKLPD", "VUNPCKHPD"}[i%2], y(6+i/2), y(4+i/2), y(i))
			x.op("VMOVUPS", y(i), row(4*half+i, "DI", "BX", "R10", "R11", 0))
		}
	}
	x.op("ADDQ", "$32", "SI")
	x.op("LEAQ", "(DI)(R10*8)", "DI")
	x.op("DECQ", "CX")
	x.op("JGT", "block")
	x.ret()
}
