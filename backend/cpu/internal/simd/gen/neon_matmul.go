package main

import "fmt"

func (a *neon) tileSize() (rows, cols, lanes int) { return 6, 16, 16 }

// four names four consecutive vector registers.
func four(first int) string {
	return fmt.Sprintf("[V%d.S4, V%d.S4, V%d.S4, V%d.S4]", first, first+1, first+2, first+3)
}

func (a *neon) tile(name string, rows, _ int) {
	a.tileOf(name, rows, "S4", encodings[opAdd], encodings[opFMA])
}

func (a *neon) tile64(name string, rows int) {
	a.tileOf(name, rows, "D2", encoding{"fadd.2d", 0x4e60d400}, encoding{"fmla.2d", 0x4e60cc00})
}

// tileOf emits the micro-kernel for the given number of rows. Its registers are:
//
//	R0 to R5    the rows of the left operand; R7 and R8 hold its strides in bytes
//	R6          the Tile
//	R9          the right operand's current row; R10 is its current panel
//	R11         the byte offset of that panel's columns in Out and Addend
//	R12         the panels left
//	V0 to V23   the sums, V24 to V27 the right row, and V28 to V31 left elements
func (a *neon) tileOf(name string, rows int, lanes string, plus, multiplyAdd encoding) {
	eachRow := func(field string, do func(row int)) {
		a.op("MOVD", "Tile_"+field+"(R6)", "R14")
		a.op("MOVD", "Tile_"+field+"Stride(R6)", "R15")
		a.op("ADD", "R11", "R14")
		for row := range rows {
			do(row)
			a.op("ADD", "R15<<2", "R14")
		}
	}
	add := func(row int) {
		a.op("VLD1", "(R14)", four(24))
		for i := range 4 {
			a.word(plus, 4*row+i, 4*row+i, 24+i)
		}
	}

	a.line("TEXT ·%s(SB), NOSPLIT, $0-8", name)
	a.op("MOVD", "t+0(FP)", "R6")
	for i, field := range []string{"LeftRowStride", "LeftColStride"} {
		a.op("MOVD", "Tile_"+field+"(R6)", rReg(7+i))
		a.op("LSL", "$2", rReg(7+i))
	}
	a.op("MOVD", "Tile_Right(R6)", "R10")
	a.op("MOVD", "$0", "R11")
	a.op("MOVD", "Tile_Panels(R6)", "R12")

	a.label("panel")
	for sum := range 4 * rows {
		a.word(encodings[opXor], sum, sum, sum)
	}
	a.op("MOVD", "Tile_Left(R6)", "R0")
	for row := 1; row < rows; row++ {
		a.op("ADD", "R7", rReg(row-1), rReg(row))
	}
	a.op("MOVD", "R10", "R9")
	a.op("MOVD", "Tile_Depth(R6)", "R13")
	a.label("depth")
	a.op("VLD1.P", "64(R9)", four(24))
	for row := range rows {
		a.op("VLD1R.P", fmt.Sprintf("(R%d)(R8)", row), fmt.Sprintf("[V%d.%s]", 28+row%4, lanes))
		for i := range 4 {
			a.word(multiplyAdd, 4*row+i, 24+i, 28+row%4)
		}
	}
	a.op("SUBS", "$1", "R13")
	a.op("BGT", "depth")

	a.op("MOVBU", "Tile_Accumulate(R6)", "R14")
	a.op("CBZ", "R14", "addend")
	eachRow("Out", add)
	a.label("addend")
	a.op("MOVD", "Tile_Addend(R6)", "R14")
	a.op("CBZ", "R14", "store")
	eachRow("Addend", add)
	a.label("store")
	eachRow("Out", func(row int) { a.op("VST1", four(4*row), "(R14)") })

	a.op("MOVD", "Tile_PanelStride(R6)", "R14")
	a.op("ADD", "R14<<2", "R10")
	a.op("ADD", "$64", "R11")
	a.op("SUBS", "$1", "R12")
	a.op("BGT", "panel")
	a.op("RET")
}

func (a *neon) pack(name string, width int) {
	a.line("TEXT ·%s(SB), NOSPLIT, $0-80", name)
	for i, argument := range []string{"dst_base+0", "src_base+24", "rows+48", "stride+56", "panels+64", "panelStride+72"} {
		a.op("MOVD", argument+"(FP)", rReg(i))
	}
	a.label("row")
	a.op("MOVD", "R0", "R6")
	a.op("MOVD", "R1", "R7")
	a.op("MOVD", "R4", "R8")
	a.label("panel")
	for done := 0; done < width; done += 4 {
		move := map[int]string{4: "FMOVQ", 2: "FMOVD"}[min(width-done, 4)]
		a.op(move, at(4*done, "R7"), "F0")
		a.op(move, "F0", at(4*done, "R6"))
	}
	a.op("ADD", imm(4*width), "R7")
	a.op("ADD", "R5<<2", "R6")
	a.op("SUBS", "$1", "R8")
	a.op("BGT", "panel")

	a.op("ADD", "R3<<2", "R1")
	a.op("ADD", imm(4*width), "R0")
	a.op("SUBS", "$1", "R2")
	a.op("BGT", "row")
	a.op("RET")
}

// transpose takes four columns of all eight rows at a time, as two 4×4 blocks.
func (a *neon) transpose(name string, _ int) {
	lanes := func(kind string, registers ...int) (names []string) {
		for _, register := range registers {
			names = append(names, fmt.Sprintf("V%d.%s", register, kind))
		}
		return names
	}
	a.line("TEXT ·%s(SB), NOSPLIT, $0-72", name)
	for i, argument := range []string{"dst_base+0", "src_base+24", "dstStride+48", "srcStride+56", "blocks+64"} {
		a.op("MOVD", argument+"(FP)", rReg(i))
	}
	a.op("LSL", "$1", "R4")
	a.label("block")
	a.op("MOVD", "R1", "R5")
	for row := range 8 {
		a.op("FMOVQ", "(R5)", fReg(row))
		a.op("ADD", "R3<<2", "R5")
	}
	for i := range 8 { // even and odd lanes of each pair of rows
		a.op([]string{"VTRN1", "VTRN2"}[i%2], lanes("S4", i|1, i&^1, 8+i)...)
	}
	for column := range 4 {
		for half := range 2 {
			first := 8 + 4*half + column%2
			a.op([]string{"VZIP1", "VZIP2"}[column/2], lanes("D2", first+2, first, half)...)
			a.op("FMOVQ", fReg(half), at(16*half, "R0"))
		}
		a.op("ADD", "R2<<2", "R0")
	}
	a.op("ADD", "$16", "R1")
	a.op("SUBS", "$1", "R4")
	a.op("BGT", "block")
	a.op("RET")
}
