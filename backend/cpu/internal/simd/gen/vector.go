package main

import (
	"math"
	"slices"
)

// vectorRoutines lists the loops. Package simd documents each.
func vectorRoutines() []*routine {
	return slices.Concat(arithmetic(), statistics(), fused(), recurrent(), winograd())
}

func unary(name string, f func(r *routine, x value) value) *routine {
	return newRoutine(name, "dst x", "", func(r *routine) { r.set("dst", f(r, r.get("x"))) })
}

func binary(name string, f func(r *routine, x, y value) value) *routine {
	return newRoutine(name, "dst x y", "", func(r *routine) { r.set("dst", f(r, r.get("x"), r.get("y"))) })
}

func comparison(name string, predicate int) *routine {
	return binary(name, func(r *routine, x, y value) value { return r.choose(x, predicate, y, r.num(1), r.num(0)) })
}

func extreme(name string, code opcode) *routine {
	return binary(name, func(r *routine, x, y value) value { return r.choose(x, unordered, x, x, r.do(code, 0, x, y)) })
}

func arithmetic() []*routine {
	return []*routine{
		unary("Neg", func(r *routine, x value) value { return r.do(opXor, 0, x, r.bits(0x80000000)) }),
		unary("Abs", (*routine).abs),
		unary("Sqrt", (*routine).sqrt),
		unary("Rsqrt", func(r *routine, x value) value { return r.div(r.num(1), r.sqrt(x)) }),
		unary("Floor", func(r *routine, x value) value { return r.do(opRound, down, x) }),
		unary("Round", func(r *routine, x value) value { return r.do(opRound, toEven, x) }),
		unary("Exp", (*routine).exp),
		unary("Log", (*routine).log),
		unary("Tanh", (*routine).tanh),
		unary("Sigmoid", (*routine).sigmoid),
		unary("Erf", (*routine).erf),
		binary("Add", (*routine).add),
		binary("Sub", (*routine).sub),
		binary("Mul", (*routine).mul),
		binary("Div", (*routine).div),
		extreme("Maximum", opMax),
		extreme("Minimum", opMin),
		comparison("Equal", equal),
		comparison("NotEqual", notEqual),
		comparison("Less", less),
		comparison("LessEqual", lessEqual),
		newRoutine("Where", "dst mask x y", "", func(r *routine) {
			r.set("dst", r.choose(r.get("mask"), notEqual, r.num(0), r.get("x"), r.get("y")))
		}),
		newRoutine("Affine", "dst x", "scale shift", func(r *routine) {
			r.set("dst", r.fma(r.get("x"), r.get("scale"), r.get("shift")))
		}),
		newRoutine("AddScaled", "dst x", "scale", func(r *routine) {
			r.set("dst", r.fma(r.get("x"), r.get("scale"), r.get("dst")))
		}),
		newRoutine("AddProduct", "dst x y", "", func(r *routine) {
			r.set("dst", r.fma(r.get("x"), r.get("y"), r.get("dst")))
		}),
		newRoutine("AddScaled8", "dst x0 x1 x2 x3 x4 x5 x6 x7", "s0 s1 s2 s3 s4 s5 s6 s7", func(r *routine) {
			sum := r.get("dst")
			for _, i := range "01234567" {
				sum = r.fma(r.get("x"+string(i)), r.get("s"+string(i)), sum)
			}
			r.set("dst", sum)
		}),
		newRoutine("KeepGreater", "best which x", "index", func(r *routine) {
			best, which, x, index := r.get("best"), r.get("which"), r.get("x"), r.get("index")
			r.set("best", r.choose(x, unordered, x, x, r.choose(best, less, x, x, best)))
			r.set("which", r.choose(x, unordered, x, index, r.choose(best, less, x, index, which)))
		}),
		unary("RoundBFloat16", (*routine).roundBFloat16),
		binary("PairBFloat16", func(r *routine, high, low value) value {
			lower := r.do(opAnd, 0, r.do(opShiftRight, 16, r.roundBFloat16(low)), r.bits(0xffff))
			return r.do(opOr, 0, r.roundBFloat16(high), lower)
		}),
	}
}

// roundBFloat16 keeps the upper 16 bits, rounded to nearest and ties to even.
func (r *routine) roundBFloat16(x value) value {
	odd := r.do(opAnd, 0, r.do(opShiftRight, 16, x), r.bits(1))
	rounded := r.do(opIntAdd, 0, r.do(opIntAdd, 0, x, odd), r.bits(0x7fff))
	return r.choose(x, unordered, x, r.bits(0x7fc00000), r.do(opAnd, 0, rounded, r.bits(0xffff0000)))
}

func statistics() []*routine {
	return []*routine{
		newRoutine("Sum", "x", "", func(r *routine) { r.total(opSum, r.get("x")) }),
		newRoutine("Largest", "x", "", func(r *routine) { r.total(opLargest, r.get("x")) }),
		newRoutine("Dot", "x y", "", func(r *routine) { r.total(opSum, r.mul(r.get("x"), r.get("y"))) }),
		newRoutine("Dot8", "x y0 y1 y2 y3 y4 y5 y6 y7", "", func(r *routine) {
			x := r.get("x")
			for _, i := range "01234567" {
				r.total(opSum, r.mul(x, r.get("y"+string(i))))
			}
		}),
		newRoutine("SumSquares", "x", "center", func(r *routine) {
			d := r.sub(r.get("x"), r.get("center"))
			r.total(opSum, r.mul(d, d))
		}),
	}
}

// Below e⁻⁶⁰ a weight changes no float32 sum, but its products are denormals,
// which some CPUs take a hundred times longer over.
const negligible = -60

// cutExp is eᶻ, or 0 if that is negligible.
func (r *routine) cutExp(z value) value {
	e := r.normalExp(z)
	return r.choose(z, less, r.num(negligible), r.num(0), e)
}

// The moments of a weight that gets no gradient would decay into denormals and
// stay there. Below this they move no weight, and are set to 0.
const faded = 0x1p-100

const (
	geluCubic = 0.044715
	geluScale = 2 * math.Sqrt2 / math.SqrtPi
)

// geluGate is (1+tanh(u))/2, as the sigmoid of 2u.
func (r *routine) geluGate(x, x2 value) value {
	z := r.mul(x, r.fma(x2, r.num(-geluScale*geluCubic), r.num(-geluScale)))
	gate := r.div(r.num(1), r.add(r.normalExp(z), r.num(1)))
	return r.choose(r.num(-negligible), less, z, r.num(0), gate)
}

func (r *routine) centered() value   { return r.sub(r.get("x"), r.get("mean")) }
func (r *routine) normalized() value { return r.mul(r.centered(), r.get("rstd")) }

func fused() []*routine {
	return []*routine{
		newRoutine("ExpSum", "dst x", "center scale factor", func(r *routine) {
			e := r.cutExp(r.mul(r.sub(r.get("x"), r.get("center")), r.get("scale")))
			r.set("dst", r.mul(e, r.get("factor")))
			r.total(opSum, e)
		}),
		newRoutine("SoftmaxGrad", "x dy", "scale shift center", func(r *routine) {
			y := r.cutExp(r.fma(r.get("x"), r.get("scale"), r.get("shift")))
			r.set("x", y)
			r.set("dy", r.mul(r.mul(y, r.get("scale")), r.sub(r.get("dy"), r.get("center"))))
		}),
		unary("GELU", func(r *routine, x value) value {
			cdf, _ := r.normal(x)
			return r.mul(x, cdf)
		}),
		binary("GELUGrad", func(r *routine, x, dy value) value {
			cdf, density := r.normal(x)
			return r.mul(dy, r.fma(x, density, cdf))
		}),
		unary("GELUTanh", func(r *routine, x value) value { return r.mul(x, r.geluGate(x, r.mul(x, x))) }),
		binary("GELUTanhGrad", func(r *routine, x, dy value) value {
			x2 := r.mul(x, x)
			gate := r.geluGate(x, x2)
			slope := r.mul(x, r.fma(x2, r.num(3*geluScale*geluCubic), r.num(geluScale)))
			return r.mul(dy, r.fma(r.mul(gate, r.sub(r.num(1), gate)), slope, gate))
		}),
		newRoutine("Norm", "dst x weight bias", "mean rstd", func(r *routine) {
			r.set("dst", r.fma(r.normalized(), r.get("weight"), r.get("bias")))
		}),
		newRoutine("NormSums", "dweight dbias x weight dy", "mean rstd", func(r *routine) {
			unit, dy := r.normalized(), r.get("dy")
			r.set("dweight", r.fma(dy, unit, r.get("dweight")))
			r.set("dbias", r.add(dy, r.get("dbias")))
			dunit := r.mul(dy, r.get("weight"))
			r.total(opSum, dunit)
			r.total(opSum, r.mul(dunit, unit))
		}),
		newRoutine("NormGrad", "dst x weight dy", "mean rstd offset slope", func(r *routine) {
			along := r.fma(r.normalized(), r.get("slope"), r.get("offset"))
			r.set("dst", r.mul(r.sub(r.mul(r.get("dy"), r.get("weight")), along), r.get("rstd")))
		}),
		newRoutine("Centered", "dst x", "mean scale shift", func(r *routine) {
			r.set("dst", r.fma(r.centered(), r.get("scale"), r.get("shift")))
		}),
		newRoutine("CenteredSums", "x dy", "mean", func(r *routine) {
			dy := r.get("dy")
			r.total(opSum, dy)
			r.total(opSum, r.mul(dy, r.centered()))
		}),
		newRoutine("CenteredGrad", "dst x dy", "mean offset slope scale", func(r *routine) {
			r.set("dst", r.mul(r.sub(r.get("dy"), r.fma(r.centered(), r.get("slope"), r.get("offset"))), r.get("scale")))
		}),
		newRoutine("Rotate", "y0 y1 x0 x1 cos sin", "", func(r *routine) {
			x0, x1, cos, sin := r.get("x0"), r.get("x1"), r.get("cos"), r.get("sin")
			r.set("y0", r.sub(r.mul(x0, cos), r.mul(x1, sin)))
			r.set("y1", r.add(r.mul(x1, cos), r.mul(x0, sin)))
		}),
		newRoutine("AdamW", "p m v grad", "scale decay rate1 beta2 rate2 step debias eps", func(r *routine) {
			g, m := r.mul(r.get("grad"), r.get("scale")), r.get("m")
			m = r.fma(r.sub(g, m), r.get("rate1"), m)
			v := r.fma(r.mul(g, r.get("rate2")), g, r.mul(r.get("v"), r.get("beta2")))
			m, v = r.choose(r.abs(m), less, r.num(faded), r.num(0), m), r.choose(v, less, r.num(faded*0x1p-20), r.num(0), v)
			r.set("m", m)
			r.set("v", v)
			change := r.div(r.mul(m, r.get("step")), r.fma(r.sqrt(v), r.get("debias"), r.get("eps")))
			r.set("p", r.sub(r.mul(r.get("p"), r.get("decay")), change))
		}),
	}
}
