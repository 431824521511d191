package main

import (
	"fmt"
	"math"
	"slices"
)

// neon is the assembly file for arm64.
type neon struct {
	file
	constants []uint32
}

// An encoding is an instruction on vectors of four lanes. Go's assembler lacks
// most of these, so all are written as words, with Arm's name and order beside them.
type encoding struct {
	name string
	bits uint32
}

var (
	encodings = map[opcode]encoding{
		opAdd: {"fadd", 0x4e20d400}, opSub: {"fsub", 0x4ea0d400}, opMul: {"fmul", 0x6e20dc00}, opDiv: {"fdiv", 0x6e20fc00},
		opMax: {"fmax", 0x4e20f400}, opMin: {"fmin", 0x4ea0f400}, opFMA: {"fmla", 0x4e20cc00},
		opAnd: {"and", 0x4e201c00}, opOr: {"orr", 0x4ea01c00}, opXor: {"eor", 0x6e201c00},
		opIntAdd: {"add", 0x4ea08400}, opIntSub: {"sub", 0x6ea08400},
		opSqrt: {"fsqrt", 0x6ea1f800}, opToFloat: {"scvtf", 0x4e21d800},
		opSum: {"fadd", 0x4e20d400}, opLargest: {"fmaxnm", 0x4e20c400},
	}
	roundings = map[int]encoding{toEven: {"frintn", 0x4e218800}, down: {"frintm", 0x4e219800}}
	pairwise  = map[opcode]encoding{opSum: {"faddp", 0x6e20d400}, opLargest: {"fmaxnmp", 0x6e20c400}}

	isEqual, isAtLeast, isGreater = encoding{"fcmeq", 0x4e20e400}, encoding{"fcmge", 0x6e20e400}, encoding{"fcmgt", 0x6ea0e400}
	bitSelect                     = encoding{"bsl", 0x6e601c00}
)

// word emits an instruction on a destination and one or two sources.
func (a *neon) word(e encoding, registers ...int) {
	operands := ""
	for i, register := range registers {
		e.bits |= uint32(register) << []int{0, 5, 16}[i]
		operands += fmt.Sprint(", v", register)
	}
	a.line("\tWORD $0x%08x // %s%s", e.bits, e.name, operands[1:])
}

func fReg(i int) string { return fmt.Sprint("F", i) }
func rReg(i int) string { return fmt.Sprint("R", i) }

// constant loads from the table that R15 points to, which holds whole vectors.
func (a *neon) constant(bits uint32, dst int) {
	i := slices.Index(a.constants, bits)
	if i < 0 {
		i, a.constants = len(a.constants), append(a.constants, bits)
	}
	a.op("FMOVQ", at(16*i, "R15"), fReg(dst))
}

func (a *neon) data() {
	a.line("")
	for i, bits := range a.constants {
		for half := range 2 {
			a.line("DATA constants<>+%d(SB)/8, $0x%08x%08[2]x // %g", 16*i+8*half, bits, math.Float32frombits(bits))
		}
	}
	a.line("GLOBL constants<>(SB), RODATA|NOPTR, $%d", 16*len(a.constants))
}

// vector emits a loop in which R0 and up point into the slices and R14 counts the
// elements left. The last few are done one at a time, copied to every lane.
func (a *neon) vector(name string, r *routine) {
	a.line("TEXT ·%s(SB), NOSPLIT, $0-%d", name, r.frameSize())
	for i := range r.slices {
		a.op("MOVD", r.sliceArgument(i), rReg(i))
	}
	a.op("MOVD", r.slices[0]+"_len+8(FP)", "R14")
	a.op("MOVD", "$constants<>(SB)", "R15")
	totals := slices.DeleteFunc(slices.Clone(r.ops), func(op operation) bool { return op.code != opSum && op.code != opLargest })
	for i := range len(totals) * r.accumulators {
		a.constant(neutral[totals[i/r.accumulators].code], i)
	}
	loop := func(label, next string, r *routine, elements int) {
		a.label(label)
		a.op("CMP", imm(elements), "R14")
		a.op("BLT", next)
		a.body(r, elements == 1)
		for i := range r.slices {
			a.op("ADD", imm(4*elements), rReg(i))
		}
		a.op("SUB", imm(elements), "R14")
		a.op("B", label)
	}
	if unrolled := r.unrolled(32, onlyAddend); unrolled != r {
		loop("many", "one", unrolled, 4*unrolled.vectors)
	}
	loop("one", "tail", r, 4)
	loop("tail", "done", r, 1)

	a.label("done")
	for i, op := range totals {
		total := i * r.accumulators
		for c := 1; c < r.accumulators; c++ {
			a.word(encodings[op.code], total, total, total+c)
		}
		a.word(pairwise[op.code], total, total, total)
		a.word(pairwise[op.code], total, total, total)
		a.op("FMOVS", fReg(total), r.result(i))
	}
	a.op("RET")
}

const onlyAddend = 2 // of an FMA can be overwritten

func (a *neon) body(r *routine, single bool) {
	assigned := r.assignRegisters(onlyAddend)
	for i, op := range r.ops {
		dst, args := assigned[i], make([]int, len(op.args))
		for j, arg := range op.args {
			args[j] = assigned[arg]
		}
		switch {
		case op.code == opLoad && single:
			a.op("VLD1R", at(0, rReg(op.n)), fmt.Sprintf("[V%d.S4]", dst))
		case op.code == opLoad:
			a.op("FMOVQ", at(16*op.vector, rReg(op.n)), fReg(dst))
		case op.code == opStore:
			store := "FMOVQ"
			if single {
				store = "FMOVS"
			}
			a.op(store, fReg(args[0]), at(16*op.vector, rReg(op.n)))
		case op.code == opScalar:
			a.op("FMOVS", r.scalarArgument(op.n), fReg(dst))
			a.op("VDUP", fmt.Sprintf("V%d.S[0]", dst), fmt.Sprintf("V%d.S4", dst))
		case op.code == opSum || op.code == opLargest:
			if single && op.code == opSum {
				a.op("FMOVS", fReg(args[0]), fReg(dst)) // clears the other lanes
				args[0] = dst
			}
			total := r.accumulator(op)
			a.word(encodings[op.code], total, total, args[0])
		default:
			a.compute(op, dst, args)
		}
	}
}

func (a *neon) compute(op operation, dst int, args []int) {
	switch op.code {
	case opBits:
		a.constant(uint32(op.n), dst)
	case opShiftLeft:
		a.word(encoding{fmt.Sprint("shl #", op.n), 0x4f005400 | uint32(32+op.n)<<16}, dst, args[0])
	case opShiftRight:
		a.word(encoding{fmt.Sprint("sshr #", op.n), 0x4f000400 | uint32(64-op.n)<<16}, dst, args[0])
	case opRound:
		a.word(roundings[op.n], dst, args[0])
	case opFMA:
		if dst != args[2] {
			a.word(encodings[opOr], dst, args[2], args[2])
		}
		a.word(encodings[opFMA], dst, args[0], args[1])
	case opChoose:
		yes, no := args[2], args[3]
		if op.n == notEqual || op.n == unordered { // which is only asked of a value and itself
			yes, no = no, yes
		}
		a.word(map[int]encoding{equal: isEqual, notEqual: isEqual, unordered: isEqual, less: isGreater, lessEqual: isAtLeast}[op.n], dst, args[1], args[0])
		a.word(bitSelect, dst, yes, no)
	default:
		a.word(encodings[op.code], append([]int{dst}, args...)...)
	}
}
