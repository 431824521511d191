package simd

import "math"

var portable = Kernels{
	Name: "portable",

	Neg:     each(func(x float64) float64 { return -x }),
	Abs:     each(math.Abs),
	Sqrt:    each(math.Sqrt),
	Rsqrt:   each(func(x float64) float64 { return 1 / math.Sqrt(x) }),
	Floor:   each(math.Floor),
	Round:   each(math.RoundToEven),
	Exp:     each(math.Exp),
	Log:     each(math.Log),
	Tanh:    each(math.Tanh),
	Sigmoid: each(Sigmoid),
	Erf:     each(math.Erf),

	Add:       pairs(func(x, y float32) float32 { return x + y }),
	Sub:       pairs(func(x, y float32) float32 { return x - y }),
	Mul:       pairs(func(x, y float32) float32 { return x * y }),
	Div:       pairs(func(x, y float32) float32 { return x / y }),
	Maximum:   pairs(func(x, y float32) float32 { return max(x, y) }),
	Minimum:   pairs(func(x, y float32) float32 { return min(x, y) }),
	Equal:     pairs(func(x, y float32) float32 { return Truth(x == y) }),
	NotEqual:  pairs(func(x, y float32) float32 { return Truth(x != y) }),
	Less:      pairs(func(x, y float32) float32 { return Truth(x < y) }),
	LessEqual: pairs(func(x, y float32) float32 { return Truth(x <= y) }),
	Where:     Where[float32],
	Affine:    affine,
	AddScaled: addScaled,

	AddProduct:    addProduct,
	AddScaled8:    addScaled8,
	Dot8:          dot8,
	KeepGreater:   keepGreater,
	RoundBFloat16: roundBFloat16,
	PairBFloat16:  pairs(pairBFloat16),

	Sum:        func(x []float32) float32 { return total(len(x), func(i int) float32 { return x[i] }) },
	Largest:    largest,
	Dot:        dot,
	SumSquares: sumSquares,

	ExpSum:       expSum,
	SoftmaxGrad:  softmaxGrad,
	GELU:         each(func(x float64) float64 { return x * normalCDF(x) }),
	GELUGrad:     pairs(geluGrad),
	GELUTanh:     each(func(x float64) float64 { return x * geluGate(x) }),
	GELUTanhGrad: pairs(geluTanhGrad),
	Norm:         norm,
	NormSums:     normSums,
	NormGrad:     normGrad,
	Centered:     centered,
	CenteredSums: centeredSums,
	CenteredGrad: centeredGrad,
	Rotate:       rotate,
	AdamW:        adamW,
	LSTM:         lstm,
	LSTMGrad:     lstmGrad,
	GRU:          gru,
	GRUGrad:      gruGrad,

	WinogradInput:      winogradInput,
	WinogradFilter:     winogradFilter,
	WinogradFilterGrad: winogradFilterGrad,
	WinogradOutput:     winogradOutput,
	WinogradOutputGrad: winogradOutputGrad,

	TileRows:  portableRows,
	TileCols:  portableCols,
	Lanes:     portableCols,
	Tiles:     []func(*Tile){nil, portableTile(1, rowTimesPanel), portableTile(2, rowTimesPanel)},
	PackLeft:  portablePack(portableRows),
	PackRight: portablePack(portableCols),
	Tiles64:   []func(*Tile){nil, portableTile64(1), portableTile64(2)},
	Transpose: transpose,
}

// Truth is 1 for true and 0 for false, which is how masks are held in vectors.
func Truth(b bool) float32 {
	if b {
		return 1
	}
	return 0
}

// Sigmoid is 1/(1+e⁻ˣ).
func Sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

// Where is Kernels.Where for any type.
func Where[T any](dst []T, mask []float32, x, y []T) {
	for i := range dst {
		if mask[i] != 0 {
			dst[i] = x[i]
		} else {
			dst[i] = y[i]
		}
	}
}

func each(f func(float64) float64) func(dst, x []float32) {
	return func(dst, x []float32) {
		for i := range dst {
			dst[i] = float32(f(float64(x[i])))
		}
	}
}

func pairs(f func(x, y float32) float32) func(dst, x, y []float32) {
	return func(dst, x, y []float32) {
		for i := range dst {
			dst[i] = f(x[i], y[i])
		}
	}
}

func total(n int, term func(i int) float32) float32 {
	sum := 0.0
	for i := range n {
		sum += float64(term(i))
	}
	return float32(sum)
}

func affine(dst, x []float32, scale, shift float32) {
	for i := range dst {
		dst[i] = x[i]*scale + shift
	}
}

func addScaled(dst, x []float32, scale float32) {
	for i := range dst {
		dst[i] += x[i] * scale
	}
}

func addProduct(dst, x, y []float32) {
	for i := range dst {
		dst[i] += x[i] * y[i]
	}
}

func addScaled8(dst, x0, x1, x2, x3, x4, x5, x6, x7 []float32, s0, s1, s2, s3, s4, s5, s6, s7 float32) {
	for i := range dst {
		dst[i] = dst[i] + x0[i]*s0 + x1[i]*s1 + x2[i]*s2 + x3[i]*s3 + x4[i]*s4 + x5[i]*s5 + x6[i]*s6 + x7[i]*s7
	}
}

func dot(x, y []float32) float32 { return total(len(x), func(i int) float32 { return x[i] * y[i] }) }

func dot8(x, y0, y1, y2, y3, y4, y5, y6, y7 []float32) (d0, d1, d2, d3, d4, d5, d6, d7 float32) {
	return dot(x, y0), dot(x, y1), dot(x, y2), dot(x, y3), dot(x, y4), dot(x, y5), dot(x, y6), dot(x, y7)
}

func keepGreater(best, which, x []float32, index float32) {
	for i := range best {
		if x[i] > best[i] || math.IsNaN(float64(x[i])) {
			best[i], which[i] = x[i], index
		}
	}
}

func largest(x []float32) float32 {
	best := float32(math.Inf(-1))
	for _, v := range x {
		if v > best {
			best = v
		}
	}
	return best
}

func sumSquares(x []float32, center float32) float32 {
	return total(len(x), func(i int) float32 { return (x[i] - center) * (x[i] - center) })
}

func cutExp(z float32) float32 {
	if z < -60 {
		return 0
	}
	return float32(math.Exp(float64(z)))
}

func expSum(dst, x []float32, center, scale, factor float32) float32 {
	return total(len(dst), func(i int) float32 {
		e := cutExp((x[i] - center) * scale)
		dst[i] = e * factor
		return e
	})
}

func softmaxGrad(x, dy []float32, scale, shift, center float32) {
	for i := range x {
		x[i] = cutExp(x[i]*scale + shift)
		dy[i] = x[i] * scale * (dy[i] - center)
	}
}

const (
	geluCubic = 0.044715
	geluScale = 2 * math.Sqrt2 / math.SqrtPi
)

func normalCDF(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func geluGrad(x32, dy float32) float32 {
	x := float64(x32)
	return dy * float32(normalCDF(x)+x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi))
}

func geluGate(x float64) float64 { return 1 / (1 + math.Exp(-geluScale*(x+geluCubic*x*x*x))) }

func geluTanhGrad(x32, dy float32) float32 {
	x := float64(x32)
	gate := geluGate(x)
	return dy * float32(gate+gate*(1-gate)*x*geluScale*(1+3*geluCubic*x*x))
}

func norm(dst, x, weight, bias []float32, mean, rstd float32) {
	for i := range dst {
		dst[i] = (x[i]-mean)*rstd*weight[i] + bias[i]
	}
}

func normSums(dweight, dbias, x, weight, dy []float32, mean, rstd float32) (float32, float32) {
	var plain, along float64
	for i := range dweight {
		unit := (x[i] - mean) * rstd
		dweight[i] += dy[i] * unit
		dbias[i] += dy[i]
		plain += float64(dy[i] * weight[i])
		along += float64(dy[i] * weight[i] * unit)
	}
	return float32(plain), float32(along)
}

func normGrad(dst, x, weight, dy []float32, mean, rstd, offset, slope float32) {
	for i := range dst {
		dst[i] = (dy[i]*weight[i] - offset - (x[i]-mean)*rstd*slope) * rstd
	}
}

func centered(dst, x []float32, mean, scale, shift float32) {
	for i := range dst {
		dst[i] = (x[i]-mean)*scale + shift
	}
}

func centeredSums(x, dy []float32, mean float32) (float32, float32) {
	var sum, dot float64
	for i := range x {
		sum, dot = sum+float64(dy[i]), dot+float64(dy[i]*(x[i]-mean))
	}
	return float32(sum), float32(dot)
}

func centeredGrad(dst, x, dy []float32, mean, offset, slope, scale float32) {
	for i := range dst {
		dst[i] = (dy[i] - offset - (x[i]-mean)*slope) * scale
	}
}

func rotate(y0, y1, x0, x1, cos, sin []float32) {
	for i := range y0 {
		y0[i], y1[i] = x0[i]*cos[i]-x1[i]*sin[i], x1[i]*cos[i]+x0[i]*sin[i]
	}
}

func adamW(p, m, v, grad []float32, scale, decay, rate1, beta2, rate2, step, debias, eps float32) {
	for i := range p {
		g := grad[i] * scale
		m[i] += (g - m[i]) * rate1
		v[i] = v[i]*beta2 + g*rate2*g
		if max(m[i], -m[i]) < 0x1p-100 {
			m[i] = 0
		}
		if v[i] < 0x1p-120 {
			v[i] = 0
		}
		p[i] = p[i]*decay - m[i]*step/(float32(math.Sqrt(float64(v[i])))*debias+eps)
	}
}
