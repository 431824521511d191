package main

import "fmt"

// A tile fills the registers. With AVX-512 it is wide and not tall, because each row costs a
// broadcast and an address: 6×64 runs a tenth faster than 12×32 on Ice Lake, and as fast on Zen 4.
func (x *x86) tileSize() (rows, cols, lanes int) { return x.tileRows, x.tileVectors * x.lanes, x.lanes }

func (x *x86) tile(name string, rows, cols int) {
	x.tileWith(name, rows, cols/x.lanes, 1, func(sum, a, b int) { x.op("VFMADD231PS", x.reg(b), x.reg(a), x.reg(sum)) })
}

func (x *x86) tile64(name string, rows int) {
	x.tileWith(name, rows, x.tileVectors, 2, func(sum, a, b int) { x.op("VFMADD231PD", x.reg(b), x.reg(a), x.reg(sum)) })
}

// tileWith emits the micro-kernel for the given rows, and the first vectors of each panel.
// An element is one or two words of 32 bits. Its registers are:
//
//	DI       the Tile
//	SI, R13  rows 0 and 6 of the left operand; R8, R9 and R10 hold 1, 3 and 5
//	         row strides, which address the other rows, and R11 the column stride
//	BX       the right operand's current row
//	R12      the byte offset of the current panel's columns in Out and Addend
//	R14      the number of the current panel
//	AX       what is fetched ahead; DX is the row of Out to fetch, until CX is down to R15
func (x *x86) tileWith(name string, rows, vectors, words int, multiplyAdd func(sum, a, b int)) {
	precision := []string{"S", "D"}[words-1]
	sum := func(row, vector int) string { return x.reg(vectors*row + vector) }
	right := func(vector int) int { return x.registers - 1 - vector }
	left := func(row int) int { return x.registers - 1 - x.tileVectors - row%2 }
	rowBytes := x.tileVectors * x.bytes()
	// eachRow walks AX down the current panel's rows of Out or Addend.
	eachRow := func(field string, do func(row, vector int, place string)) {
		x.op("MOVQ", "Tile_"+field+"(DI)", "AX")
		x.op("MOVQ", "Tile_"+field+"Stride(DI)", "DX")
		x.op("ADDQ", "R12", "AX")
		for row := range rows {
			for vector := range vectors {
				do(row, vector, at(vector*x.bytes(), "AX"))
			}
			if row < rows-1 {
				x.op("LEAQ", "(AX)(DX*4)", "AX")
			}
		}
	}
	add := func(row, vector int, place string) {
		x.op("VADDP"+precision, place, sum(row, vector), sum(row, vector))
	}
	// A known step between the left operand's columns saves an addition for each.
	steps := func(count, step int) {
		advance := func(by string) {
			for _, base := range []string{"SI", "R13"}[:(rows+5)/6] {
				x.op("ADDQ", by, base)
			}
		}
		for k := range count {
			for vector := range vectors {
				x.op("VMOVUPS", at(k*rowBytes+vector*x.bytes(), "BX"), x.reg(right(vector)))
			}
			for line := 0; line < vectors*x.bytes() && rows != 6; line += 64 { // six rows leave the hardware time to do it
				x.op("PREFETCHT0", at((k+prefetchRows)*rowBytes+line, "BX"))
			}
			for row := range rows {
				base := at(4*k*step, []string{"SI", "R13"}[row/6])
				x.op("VBROADCASTS"+precision, base+[]string{"", "(R8*1)", "(R8*2)", "(R9*1)", "(R8*4)", "(R10*1)"}[row%6], x.reg(left(row)))
				for vector := range vectors {
					multiplyAdd(vectors*row+vector, left(row), right(vector))
				}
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
		for line := 0; line < vectors*x.bytes(); line += 64 {
			x.op("PREFETCHT0", at(line, base))
		}
		x.op("PREFETCHT0", at(vectors*x.bytes()-4, base)) // an unaligned row touches one more cache line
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
	eachRow("Out", func(_, vector int, _ string) {
		if vector == 0 {
			fetchRow("AX")
		}
	})
	if gradual {
		x.label("fetched")
	}
	for i := range vectors * rows {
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
		for _, step := range []int{words, words * x.tileRows} {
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
	eachRow("Out", func(row, vector int, place string) { x.op("VMOVUPS", sum(row, vector), place) })

	x.op("ADDQ", imm(rowBytes), "R12")
	x.op("INCQ", "R14")
	x.op("CMPQ", "R14", "Tile_Panels(DI)")
	x.op("JLT", "panel")
	x.ret()
}

// prefetchRows is how far ahead rows are fetched, in the tile and in packing.
const prefetchRows = 8
