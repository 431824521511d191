package main

import (
	"fmt"
	"math"
	"slices"
)

// An x86 is the assembly file of one instruction set.
type x86 struct {
	file
	lanes       int
	registers   int
	tileRows    int
	tileVectors int // in a row of a whole tile
	constants   []uint32
}

func avx2() *x86   { return &x86{lanes: 8, registers: 16, tileRows: 6, tileVectors: 2} }
func avx512() *x86 { return &x86{lanes: 16, registers: 32, tileRows: 6, tileVectors: 4} }

// wide is true of AVX-512, which has mask registers.
func (x *x86) wide() bool { return x.lanes == 16 }

func (x *x86) bytes() int { return 4 * x.lanes }

func (x *x86) reg(i int) string {
	if x.wide() {
		return fmt.Sprint("Z", i)
	}
	return fmt.Sprint("Y", i)
}

func (x *x86) constant(bits uint32) string {
	i := slices.Index(x.constants, bits)
	if i < 0 {
		i, x.constants = len(x.constants), append(x.constants, bits)
	}
	return fmt.Sprintf("constants<>+%d(SB)", 4*i)
}

func (x *x86) data() {
	x.line("")
	for i, bits := range x.constants {
		x.line("DATA constants<>+%d(SB)/4, $0x%08x // %g", 4*i, bits, math.Float32frombits(bits))
	}
	x.line("GLOBL constants<>(SB), RODATA|NOPTR, $%d", 4*len(x.constants))
	if !x.wide() {
		x.line("")
		for i := range 4 {
			x.line("DATA tailMasks<>+%d(SB)/8, $-1", 8*i)
		}
		x.line("GLOBL tailMasks<>(SB), RODATA|NOPTR, $64")
	}
}

func (x *x86) ret() {
	x.op("VZEROUPPER")
	x.op("RET")
}

// In a vector loop, AX is the byte offset into every slice and CX counts the
// elements left. On AVX2, Y15 masks the last, partial vector.
var slicePointers = []string{"DI", "SI", "R8", "R9", "R10", "R11", "R12", "R13", "BX"}

const (
	tailMask      = "Y15"
	loopRegisters = 15 // on both sets, so that either tests the other's loops
	anyArgument   = 0  // of an FMA can be overwritten
)

func (x *x86) vector(name string, r *routine) {
	x.line("TEXT ·%s(SB), NOSPLIT, $0-%d", name, r.frameSize())
	for i := range r.slices {
		x.op("MOVQ", r.sliceArgument(i), slicePointers[i])
	}
	x.op("MOVQ", r.slices[0]+"_len+8(FP)", "CX")
	x.op("XORQ", "AX", "AX")

	var totals []string // the instruction that combines each
	for _, op := range r.ops {
		if op.code == opSum || op.code == opLargest {
			for c := range r.accumulators {
				x.op("VBROADCASTSS", x.constant(neutral[op.code]), x.reg(op.n*r.accumulators+c))
			}
			totals = append(totals, mnemonics[op.code])
		}
	}
	loop := func(label, next string, r *routine) {
		x.label(label)
		x.op("CMPQ", "CX", imm(r.vectors*x.lanes))
		x.op("JLT", next)
		x.body(r, false)
		x.op("ADDQ", imm(r.vectors*x.bytes()), "AX")
		x.op("SUBQ", imm(r.vectors*x.lanes), "CX")
		x.op("JMP", label)
	}
	if unrolled := r.unrolled(loopRegisters, anyArgument); unrolled != r {
		loop("many", "one", unrolled)
	}
	loop("one", "tail", r)

	x.label("tail")
	x.op("TESTQ", "CX", "CX")
	x.op("JEQ", "done")
	if x.wide() {
		x.op("MOVL", "$1", "DX")
		x.op("SHLL", "CX", "DX")
		x.op("DECL", "DX")
		x.op("KMOVW", "DX", "K1")
	} else {
		x.op("LEAQ", "tailMasks<>+32(SB)", "DX")
		x.op("NEGQ", "CX")
		x.op("VMOVUPS", "(DX)(CX*4)", tailMask)
	}
	x.body(r, true)

	x.label("done")
	for i, combine := range totals {
		x.finishTotal(combine, i*r.accumulators, r.accumulators)
		x.op("VMOVSS", fmt.Sprint("X", i*r.accumulators), r.result(i))
	}
	x.ret()
}

// finishTotal combines every lane of some registers into lane 0 of the first.
func (x *x86) finishTotal(combine string, first, count int) {
	for c := 1; c < count; c++ {
		x.op(combine, x.reg(first+c), x.reg(first), x.reg(first))
	}
	y, low := fmt.Sprint("Y", first), fmt.Sprint("X", first)
	if x.wide() {
		x.op("VEXTRACTF64X4", "$1", x.reg(first), "Y14")
		x.op(combine, "Y14", y, y)
	}
	x.op("VEXTRACTF128", "$1", y, "X14")
	x.op(combine, "X14", low, low)
	x.op("VMOVHLPS", low, low, "X14")
	x.op(combine, "X14", low, low)
	x.op("VMOVSHDUP", low, "X14")
	x.op(combine, "X14", low, low)
}

var mnemonics = map[opcode]string{
	opAdd: "VADDPS", opSub: "VSUBPS", opMul: "VMULPS", opDiv: "VDIVPS", opMax: "VMAXPS", opMin: "VMINPS",
	opAnd: "VANDPS", opOr: "VORPS", opXor: "VXORPS", opIntAdd: "VPADDD", opIntSub: "VPSUBD",
	opSqrt: "VSQRTPS", opToFloat: "VCVTDQ2PS",
	opShiftLeft: "VPSLLD", opShiftRight: "VPSRAD", opSum: "VADDPS", opLargest: "VMAXPS",
}

// body emits the routine's operations.
func (x *x86) body(r *routine, partial bool) {
	assigned := r.assignRegisters(anyArgument)
	for i, op := range r.ops {
		args := make([]string, len(op.args))
		for j, arg := range op.args {
			args[j] = x.reg(assigned[arg])
		}
		switch dst := x.reg(assigned[i]); op.code {
		case opLoad:
			x.move(at(op.vector*x.bytes(), slicePointers[op.n])+"(AX*1)", dst, partial, "VMOVUPS.Z")
		case opStore:
			x.move(args[0], at(op.vector*x.bytes(), slicePointers[op.n])+"(AX*1)", partial, "VMOVUPS")
		case opScalar:
			x.op("VBROADCASTSS", r.scalarArgument(op.n), dst)
		case opSum, opLargest:
			x.accumulate(mnemonics[op.code], args[0], x.reg(r.accumulator(op)), dst, partial)
		default:
			x.compute(op, dst, args)
		}
	}
}

func (x *x86) move(from, to string, partial bool, masked string) {
	switch {
	case !partial:
		x.op("VMOVUPS", from, to)
	case x.wide():
		x.op(masked, from, "K1", to)
	default:
		x.op("VMASKMOVPS", from, tailMask, to)
	}
}

func (x *x86) accumulate(combine, v, total, spare string, partial bool) {
	switch {
	case !partial:
		x.op(combine, total, v, total)
	case x.wide():
		x.op(combine, total, v, "K1", total)
	default:
		x.op(combine, total, v, spare)
		x.op("VBLENDVPS", tailMask, spare, total, total)
	}
}

// compute emits an operation on registers. Go lists operands last to first.
func (x *x86) compute(op operation, dst string, args []string) {
	switch op.code {
	case opBits:
		x.op("VBROADCASTSS", x.constant(uint32(op.n)), dst)
	case opShiftLeft, opShiftRight:
		x.op(mnemonics[op.code], imm(op.n), args[0], dst)
	case opRound:
		round := "VROUNDPS"
		if x.wide() {
			round = "VRNDSCALEPS"
		}
		x.op(round, imm(op.n), args[0], dst)
	case opFMA:
		switch dst {
		case args[0]:
			x.op("VFMADD213PS", args[2], args[1], dst)
		case args[1]:
			x.op("VFMADD213PS", args[2], args[0], dst)
		case args[2]:
			x.op("VFMADD231PS", args[1], args[0], dst)
		default:
			x.op("VMOVAPS", args[2], dst)
			x.op("VFMADD231PS", args[1], args[0], dst)
		}
	case opChoose:
		if x.wide() {
			x.op("VCMPPS", imm(op.n), args[1], args[0], "K2")
			x.op("VBLENDMPS", args[2], args[3], "K2", dst)
		} else {
			x.op("VCMPPS", imm(op.n), args[1], args[0], dst)
			x.op("VBLENDVPS", dst, args[2], args[3], dst)
		}
	default:
		slices.Reverse(args)
		x.op(mnemonics[op.code], append(args, dst)...)
	}
}
