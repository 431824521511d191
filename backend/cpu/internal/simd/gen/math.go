package main

import "math"

// ln 2 in two parts. The first has few bits, so its small multiples are exact.
const (
	ln2High = 355.0 / 512
	ln2Low  = math.Ln2 - ln2High
)

// fit returns the polynomial, lowest power first, that equals f at the
// Chebyshev points of [lo, hi]. That is close to the best one of its degree.
func fit(f func(float64) float64, lo, hi float64, degree int) []float64 {
	n := degree + 1
	xs, differences := make([]float64, n), make([]float64, n)
	for i := range xs {
		xs[i] = (lo+hi)/2 + (hi-lo)/2*math.Cos(math.Pi*(float64(i)+0.5)/float64(n))
		differences[i] = f(xs[i])
	}
	for order := 1; order < n; order++ {
		for i := n - 1; i >= order; i-- {
			differences[i] = (differences[i] - differences[i-1]) / (xs[i] - xs[i-order])
		}
	}
	coefficients := make([]float64, n)
	for i := n - 1; i >= 0; i-- { // Newton's form, multiplied out from the inside
		for j := n - 1; j > 0; j-- {
			coefficients[j] = coefficients[j-1] - xs[i]*coefficients[j]
		}
		coefficients[0] = differences[i] - xs[i]*coefficients[0]
	}
	return coefficients
}

// splitExp returns the small m for which eˣ = 2ⁿ·(1+m), and 2ⁿ's exponent field, n+127, in the low bits of biased.
func (r *routine) splitExp(x value) (biased, m value) {
	rounder := r.num(0x1.8p23 + 127) // a sum with it has no bits for a fraction
	biased = r.fma(x, r.num(math.Log2E), rounder)
	n := r.sub(biased, rounder)
	t := r.fma(n, r.num(-ln2Low), r.fma(n, r.num(-ln2High), x))
	tail := fit(func(t float64) float64 {
		if math.Abs(t) < 1e-6 {
			return 0.5
		}
		return (math.Expm1(t) - t) / (t * t)
	}, -math.Ln2/2, math.Ln2/2, 4)
	return biased, r.fma(r.mul(t, t), r.polynomial(t, tail), t)
}

// pow2 is the power of two whose exponent field is in the low nine bits of biased.
func (r *routine) pow2(biased value) value { return r.do(opShiftLeft, 23, biased) }

// exp scales in two steps, to reach both denormals and infinity.
func (r *routine) exp(x value) value {
	biased, m := r.splitExp(r.clamp(x, -104, 89))
	both := r.do(opIntAdd, 0, biased, r.bits(127)) // the sum of the steps' exponent fields
	half := r.do(opShiftRight, 1, both)
	scale := r.pow2(half)
	return r.mul(r.fma(m, scale, scale), r.pow2(r.do(opIntSub, 0, both, half)))
}

// normalExp is eˣ with x held to where that is a normal number.
func (r *routine) normalExp(x value) value {
	biased, m := r.splitExp(r.clamp(x, -87, 88))
	scale := r.pow2(biased)
	return r.fma(m, scale, scale)
}

// log splits x into 2ᵉ·m with m in [√½, √2), and sums the series of
// log m = 2·atanh((m-1)/(m+1)).
func (r *routine) log(x value) value {
	const smallestNormal = 0x1p-126
	normal := r.choose(x, less, r.num(smallestNormal), r.mul(x, r.num(0x1p23)), x)
	e := r.do(opShiftRight, 23, r.do(opIntSub, 0, normal, r.num(math.Sqrt2/2)))
	f := r.sub(r.do(opIntSub, 0, normal, r.do(opShiftLeft, 23, e)), r.num(1))
	e = r.sub(r.do(opToFloat, 0, e), r.choose(x, less, r.num(smallestNormal), r.num(23), r.num(0)))
	s := r.div(f, r.add(f, r.num(2)))
	s2 := r.mul(s, s)
	// 2s = f - s·f, so that the leading term, f, is exact.
	rest := r.sub(r.mul(s2, r.polynomial(s2, []float64{2. / 3, 2. / 5, 2. / 7, 2. / 9})), f)
	y := r.fma(e, r.num(ln2High), r.fma(e, r.num(ln2Low), r.fma(s, rest, f)))
	y = r.choose(x, less, r.num(math.Inf(1)), y, x)
	y = r.choose(x, equal, r.num(0), r.num(math.Inf(-1)), y)
	return r.choose(x, less, r.num(0), r.num(math.NaN()), y)
}

// tanh is u/(u+2) for u = e²ˣ-1, which splitExp gives without cancellation.
func (r *routine) tanh(x value) value {
	a := r.do(opMin, 0, r.num(10), r.abs(x))
	biased, m := r.splitExp(r.add(a, a))
	scale := r.pow2(biased)
	u := r.fma(scale, m, r.sub(scale, r.num(1)))
	return r.withSign(r.div(u, r.add(u, r.num(2))), x)
}

// sigmoid is 0 where it would be a denormal.
func (r *routine) sigmoid(x value) value {
	y := r.div(r.num(1), r.add(r.normalExp(r.sub(r.num(0), x)), r.num(1)))
	return r.choose(x, less, r.num(-87), r.num(0), y)
}

// erf is x·P(x²) below 1, and 1-exp(Q(x)) from there to 4, where it reaches 1.
func (r *routine) erf(x value) value {
	const middle = 2.5
	a := r.do(opMin, 0, r.num(4), r.abs(x))
	near := r.fma(a, r.polynomial(r.mul(a, a), fit(func(s float64) float64 {
		return math.Erf(math.Sqrt(s))/math.Sqrt(s) - 1
	}, 0, 1, 6)), a)
	logRest := r.polynomial(r.sub(a, r.num(middle)), fit(func(t float64) float64 {
		return math.Log(math.Erfc(t + middle))
	}, 1-middle, 4-middle, 9))
	far := r.sub(r.num(1), r.normalExp(logRest))
	return r.withSign(r.choose(a, less, r.num(1), near, far), x)
}

// normal returns the standard normal distribution function Φ(x), and its density φ(x). The tail is φ
// times Mills' ratio, which is nearly a polynomial in 1/(1 + |x|/4).
func (r *routine) normal(x value) (cdf, density value) {
	const slope, farthest = 0.25, 11 // past which φ is negligible
	mills := fit(func(t float64) float64 {
		a := (1/t - 1) / slope
		return math.Erfc(a/math.Sqrt2) / 2 * math.Sqrt(2*math.Pi) * math.Exp(a*a/2) / t
	}, 1/(1+slope*farthest), 1, 8)
	density = r.cutExp(r.fma(r.mul(x, x), r.num(-0.5), r.num(-math.Log(2*math.Pi)/2)))
	t := r.div(r.num(1), r.fma(r.abs(x), r.num(slope), r.num(1)))
	tail := r.mul(r.mul(r.polynomial(t, mills), t), density)
	return r.choose(x, less, r.num(0), tail, r.sub(r.num(1), tail)), density
}
