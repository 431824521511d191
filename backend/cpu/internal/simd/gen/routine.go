package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A routine is the body of a loop over float32 slices of one length, as a list
// of operations on whole vectors.
type routine struct {
	name    string
	slices  []string
	scalars []string
	ops     []operation
	totals  int
	// vectors is how many vectors of each slice the body takes, and accumulators how many registers each total has.
	vectors, accumulators int
}

// A value is the result of an operation, by its number.
type value int

type opcode int

const (
	opLoad opcode = iota
	opStore
	opScalar
	opBits
	opAdd
	opSub
	opMul
	opDiv
	opMax // gives its second argument if either is NaN
	opMin
	opAnd
	opOr
	opXor
	opIntAdd
	opIntSub
	opSqrt
	opToFloat
	opRound
	opShiftLeft
	opShiftRight // keeps the sign
	opFMA
	opChoose
	opSum     // over the whole slice
	opLargest // likewise
)

type operation struct {
	code opcode
	args []value
	n    int // the slice, scalar, bits, shift, rounding mode, comparison or total
	// vector says which of the body's vectors it works on.
	vector int
}

// Comparisons, by their x86 predicates. Only notEqual and unordered hold for NaN.
const (
	equal     = 0x00
	less      = 0x11
	lessEqual = 0x12
	unordered = 0x03
	notEqual  = 0x04
)

// Rounding modes.
const (
	toEven = 8
	down   = 9
)

func newRoutine(name, slices, scalars string, body func(r *routine)) *routine {
	r := &routine{name: name, slices: strings.Fields(slices), scalars: strings.Fields(scalars), vectors: 1, accumulators: 1}
	body(r)
	if len(r.ops) < 8 { // one accumulator's latency would bound the loop
		r.accumulators = mostVectors
	}
	return r
}

func (r *routine) signature() string {
	s := "(" + strings.Join(r.slices, ", ") + " []float32"
	if len(r.scalars) > 0 {
		s += ", " + strings.Join(r.scalars, ", ") + " float32"
	}
	if r.totals == 0 {
		return s + ")"
	}
	return s + ") (" + strings.Repeat("float32, ", r.totals-1) + "float32)"
}

// These give the places of arguments and results in Go's stack calling convention.

func (r *routine) sliceArgument(i int) string {
	return fmt.Sprintf("%s_base+%d(FP)", r.slices[i], 24*i)
}

func (r *routine) scalarArgument(i int) string {
	return fmt.Sprintf("%s+%d(FP)", r.scalars[i], 24*len(r.slices)+4*i)
}

func (r *routine) result(i int) string {
	return fmt.Sprintf("%s+%d(FP)", strings.TrimSuffix(fmt.Sprint("ret", i), "0"), r.frameSize()-4*(r.totals-i))
}

func (r *routine) frameSize() int {
	arguments := 24*len(r.slices) + 4*len(r.scalars)
	if r.totals == 0 {
		return arguments
	}
	return (arguments+7)&^7 + 4*r.totals
}

const mostVectors = 4

// unrolled returns the routine for as many vectors at a time as the registers hold. Their operations
// are interleaved, since a core does not look far enough ahead to overlap long chains by itself.
func (r *routine) unrolled(registers, firstTarget int) *routine {
	for vectors := mostVectors; vectors > 1; vectors-- {
		if u := r.interleaved(vectors); slices.Max(u.assignRegisters(firstTarget)) < registers {
			return u
		}
	}
	if slices.Max(r.assignRegisters(firstTarget)) >= registers {
		panic(r.name + " needs too many registers")
	}
	return r
}

// interleaved repeats each operation for every vector. Scalars and constants are loaded once.
func (r *routine) interleaved(vectors int) *routine {
	u := *r
	u.ops, u.vectors = nil, vectors
	values := make([][mostVectors]value, len(r.ops))
	for i, op := range r.ops {
		for vector := range vectors {
			if vector == 0 || op.code != opScalar && op.code != opBits {
				copied := operation{code: op.code, n: op.n, vector: vector}
				for _, arg := range op.args {
					copied.args = append(copied.args, values[arg][vector])
				}
				u.ops = append(u.ops, copied)
			}
			values[i][vector] = value(len(u.ops) - 1)
		}
	}
	return &u
}

// accumulator returns the register that a sum or a maximum goes into.
func (r *routine) accumulator(op operation) int {
	return op.n*r.accumulators + op.vector%r.accumulators
}

// neutral holds the bits that each kind of total starts from.
var neutral = map[opcode]uint32{opSum: 0, opLargest: math.Float32bits(float32(math.Inf(-1)))}

// assignRegisters gives each operation the lowest register that is free and that
// no total has. An FMA overwrites an argument, so it takes that of one which
// dies, from number firstTarget on.
func (r *routine) assignRegisters(firstTarget int) []int {
	lastUse := make([]int, len(r.ops))
	for i, op := range r.ops {
		for _, arg := range op.args {
			lastUse[arg] = i
		}
	}
	assigned, busyUntil := make([]int, len(r.ops)), slices.Repeat([]int{-1}, r.totals*r.accumulators+len(r.ops))
	for i := range r.totals * r.accumulators {
		busyUntil[i] = len(r.ops)
	}
	for i, op := range r.ops {
		assigned[i] = slices.IndexFunc(busyUntil, func(until int) bool { return until < i })
		if op.code == opFMA {
			targets := op.args[firstTarget:]
			if dead := slices.IndexFunc(targets, func(v value) bool { return lastUse[v] == i }); dead >= 0 {
				assigned[i] = assigned[targets[dead]]
			}
		}
		busyUntil[assigned[i]] = lastUse[i]
	}
	return assigned
}

func (r *routine) do(code opcode, n int, args ...value) value {
	r.ops = append(r.ops, operation{code: code, args: args, n: n})
	return value(len(r.ops) - 1)
}

// get loads from the named slice, or repeats the named scalar.
func (r *routine) get(name string) value {
	if i := slices.Index(r.slices, name); i >= 0 {
		return r.do(opLoad, i)
	}
	return r.do(opScalar, slices.Index(r.scalars, name))
}

func (r *routine) set(name string, x value) { r.do(opStore, slices.Index(r.slices, name), x) }

// total makes the sum or the largest of x the routine's next result.
func (r *routine) total(code opcode, x value) {
	r.do(code, r.totals, x)
	r.totals++
}

func (r *routine) bits(b uint32) value  { return r.do(opBits, int(b)) }
func (r *routine) num(x float64) value  { return r.bits(math.Float32bits(float32(x))) }
func (r *routine) add(a, b value) value { return r.do(opAdd, 0, a, b) }
func (r *routine) sub(a, b value) value { return r.do(opSub, 0, a, b) }
func (r *routine) mul(a, b value) value { return r.do(opMul, 0, a, b) }
func (r *routine) div(a, b value) value { return r.do(opDiv, 0, a, b) }
func (r *routine) sqrt(x value) value   { return r.do(opSqrt, 0, x) }
func (r *routine) abs(x value) value    { return r.do(opAnd, 0, x, r.bits(0x7fffffff)) }

// fma is a·b + c, rounded once.
func (r *routine) fma(a, b, c value) value { return r.do(opFMA, 0, a, b, c) }

// choose is yes where a and b pass the comparison, and no elsewhere.
func (r *routine) choose(a value, comparison int, b, yes, no value) value {
	return r.do(opChoose, comparison, a, b, yes, no)
}

// clamp lets NaN through.
func (r *routine) clamp(x value, lo, hi float64) value {
	return r.do(opMin, 0, r.num(hi), r.do(opMax, 0, r.num(lo), x))
}

// withSign gives magnitude, which is not negative, the sign of x.
func (r *routine) withSign(magnitude, x value) value {
	return r.do(opOr, 0, magnitude, r.do(opAnd, 0, x, r.bits(0x80000000)))
}

// polynomial takes its coefficients lowest power first.
func (r *routine) polynomial(x value, coefficients []float64) value {
	last := len(coefficients) - 1
	p := r.num(coefficients[last])
	for _, c := range slices.Backward(coefficients[:last]) {
		p = r.fma(p, x, r.num(c))
	}
	return p
}
