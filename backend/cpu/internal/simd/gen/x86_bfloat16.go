package main

import "fmt"

// Go's assembler lacks these instructions, so they are written as bytes, with
// Intel's name and order beside them.
func (x *x86) raw(text string, code ...int) {
	line := ""
	for _, b := range code {
		line += fmt.Sprintf("; BYTE $0x%02x", b&0xff)
	}
	x.line("\t%s // %s", line[2:], text)
}

// dotPairs adds to each lane of sum the dot product of a's and b's two bfloat16s.
func (x *x86) dotPairs(sum, a, b int) {
	inverted := func(register, bit, place int) int { return (^register >> bit & 1) << place }
	x.raw(fmt.Sprintf("vdpbf16ps zmm%d, zmm%d, zmm%d", sum, a, b),
		0x62, inverted(sum, 3, 7)|inverted(b, 4, 6)|inverted(b, 3, 5)|inverted(sum, 4, 4)|0x02,
		^a&15<<3|0x06, 0x40|inverted(a, 4, 3), 0x52, 0xc0|sum&7<<3|b&7)
}

var registerNumbers = map[string]int{"AX": 0, "CX": 1, "DX": 2, "BX": 3, "SI": 6}

// moveTile loads or stores the rows at base+offset, which are stride apart.
func (x *x86) moveTile(name string, tile int, base, stride string, offset int) {
	prefix := map[string]int{"tileloadd": 0x7b, "tilestored": 0x7a}[name]
	x.raw(fmt.Sprintf("%s tmm%d, %d(%s)(%s*1)", name, tile, offset, base, stride),
		0xc4, 0xe2, prefix, 0x4b, 0x44|tile<<3, registerNumbers[stride]<<3|registerNumbers[base], offset)
}

// amxTile emits the micro-kernel for one or two halves of 16 rows. Tiles 0 to 3
// hold sums, 4 and 5 the left operand, and 6 and 7 the right. A goroutine can
// change threads between calls, so each call configures the tiles anew.
//
//	DI  the Tile
//	R8  the panels left
//	R9  the current panel's columns in Out, and R10 the panel itself
func (x *x86) amxTile(name string, halves int) {
	eachSum := func(do func(tile, offset int)) {
		x.op("MOVQ", "R9", "AX")
		x.op("MOVQ", "Tile_OutStride(DI)", "DX")
		x.op("SHLQ", "$2", "DX")
		for half := range halves {
			do(2*half, 0)
			do(2*half+1, 64)
			x.op("LEAQ", "(AX)(DX*8)", "AX")
			x.op("LEAQ", "(AX)(DX*8)", "AX")
		}
	}
	x.line("TEXT ·%s(SB), NOSPLIT, $0-16", name)
	x.op("MOVQ", "t+0(FP)", "DI")
	x.op("MOVQ", "config+8(FP)", "AX")
	x.raw("ldtilecfg (AX)", 0xc4, 0xe2, 0x78, 0x49, 0x00)
	x.op("MOVQ", "Tile_Panels(DI)", "R8")
	x.op("MOVQ", "Tile_Out(DI)", "R9")
	x.op("MOVQ", "Tile_Right(DI)", "R10")
	x.op("MOVQ", "Tile_LeftRowStride(DI)", "CX")
	x.op("SHLQ", "$2", "CX")

	x.label("panel")
	for tile := range 2 * halves {
		x.raw(fmt.Sprint("tilezero tmm", tile), 0xc4, 0xe2, 0x7b, 0x49, 0xc0|tile<<3)
	}
	x.op("CMPB", "Tile_Accumulate(DI)", "$0")
	x.op("JEQ", "begin")
	eachSum(func(tile, offset int) { x.moveTile("tileloadd", tile, "AX", "DX", offset) })
	x.label("begin")
	x.op("MOVQ", "Tile_Left(DI)", "SI")
	x.op("LEAQ", "(SI)(CX*8)", "AX")
	x.op("LEAQ", "(AX)(CX*8)", "AX")
	x.op("MOVQ", "R10", "BX")
	x.op("MOVQ", "$128", "DX")
	x.op("MOVQ", "Tile_Depth(DI)", "R11")

	x.label("depth")
	x.moveTile("tileloadd", 6, "BX", "DX", 0)
	x.moveTile("tileloadd", 7, "BX", "DX", 64)
	for half, base := range []string{"SI", "AX"}[:halves] {
		x.moveTile("tileloadd", 4+half, base, "CX", 0)
		for side := range 2 {
			sum, left, right := 2*half+side, 4+half, 6+side
			x.raw(fmt.Sprintf("tdpbf16ps tmm%d, tmm%d, tmm%d", sum, left, right), 0xc4, 0xe2, ^right&15<<3|0x02, 0x5c, 0xc0|sum<<3|left)
		}
		x.op("ADDQ", "$64", base)
	}
	x.op("ADDQ", imm(16*128), "BX")
	x.op("SUBQ", "$16", "R11")
	x.op("JGT", "depth")

	eachSum(func(tile, offset int) { x.moveTile("tilestored", tile, "AX", "DX", offset) })
	x.op("ADDQ", "$128", "R9")
	x.op("MOVQ", "Tile_PanelStride(DI)", "AX")
	x.op("LEAQ", "(R10)(AX*4)", "R10")
	x.op("DECQ", "R8")
	x.op("JGT", "panel")
	x.raw("tilerelease", 0xc4, 0xe2, 0x78, 0x49, 0xc0)
	x.op("RET")
}

// emitBFloat16 writes the micro-kernels for pairs, and returns their Go declarations.
func emitBFloat16() string {
	x, decls, table := avx512(), new(file), "nil"
	x.tileRows, x.tileVectors = 12, 2 // AMX's tiles are that wide too
	x.line("%s", asmHeader)
	x.pack(declare(x, decls, "avx512PairPackRight", packParams), x.tileVectors*x.lanes)
	for rows := 1; rows <= x.tileRows; rows++ {
		name := fmt.Sprint("avx512PairTile", rows)
		x.tileWith(declare(x, decls, name, "(t *Tile)"), rows, x.tileVectors, 1, x.dotPairs)
		table += ", " + name
	}
	for halves := 1; halves <= 2; halves++ {
		x.amxTile(declare(x, decls, fmt.Sprint("amxTile", 16*halves), "(t *Tile, config *[64]byte)"), halves)
	}
	write("bfloat16_amd64.s", []byte(x.String()))
	return fmt.Sprintf("%svar avx512PairTiles = []func(*Tile){%s}\n", decls, table)
}
