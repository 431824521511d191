// Package simd holds the float32 inner loops, in assembly for each instruction
// set and in portable Go.
package simd

//go:generate go run ./gen

// Kernels are the routines of one instruction set.
//
// A routine over slices takes its length from the first and checks nothing, so
// the others must be as long. Its result may be one of its inputs.
type Kernels struct {
	Name string

	Neg, Abs, Sqrt, Rsqrt, Floor, Round, Exp, Log, Tanh, Sigmoid, Erf func(dst, x []float32)
	// Maximum and Minimum give NaN if either argument is.
	Add, Sub, Mul, Div, Maximum, Minimum func(dst, x, y []float32)
	// Comparisons give 1 or 0.
	Equal, NotEqual, Less, LessEqual func(dst, x, y []float32)
	// Where is x where mask is not 0, and y elsewhere.
	Where func(dst, mask, x, y []float32)
	// Affine is x·scale + shift.
	Affine func(dst, x []float32, scale, shift float32)
	// AddScaled adds x·scale to dst.
	AddScaled func(dst, x []float32, scale float32)
	// AddProduct adds x·y to dst.
	AddProduct func(dst, x, y []float32)
	// AddScaled8 is eight AddScaled calls in one pass. A core reads memory a third faster from eight places than from one.
	AddScaled8 func(dst, x0, x1, x2, x3, x4, x5, x6, x7 []float32, s0, s1, s2, s3, s4, s5, s6, s7 float32)
	// KeepGreater sets best to x, and which to index, where x is greater or NaN.
	KeepGreater func(best, which, x []float32, index float32)
	// RoundBFloat16 rounds to the nearest bfloat16, and PairBFloat16 puts two of
	// the values in the high and low halves of each element.
	RoundBFloat16 func(dst, x []float32)
	PairBFloat16  func(dst, high, low []float32)

	// Largest skips NaN.
	Sum, Largest func(x []float32) float32
	Dot          func(x, y []float32) float32
	Dot8         func(x, y0, y1, y2, y3, y4, y5, y6, y7 []float32) (d0, d1, d2, d3, d4, d5, d6, d7 float32)
	// SumSquares is Σ(x-center)².
	SumSquares func(x []float32, center float32) float32

	// ExpSum stores e·factor and returns Σe, for e = exp((x-center)·scale), or 0
	// where that is below e⁻⁶⁰.
	ExpSum func(dst, x []float32, center, scale, factor float32) float32
	// SoftmaxGrad turns x into y = exp(x·scale + shift), likewise, and dy into y·scale·(dy-center).
	SoftmaxGrad func(x, dy []float32, scale, shift, center float32)
	// GELU is x·Φ(x), and GELUTanh its approximation. A Grad is dy times the derivative.
	GELU, GELUTanh         func(dst, x []float32)
	GELUGrad, GELUTanhGrad func(dst, x, dy []float32)
	// Norm is u·weight + bias, for u = (x-mean)·rstd.
	Norm func(dst, x, weight, bias []float32, mean, rstd float32)
	// NormSums adds dy·u to dweight and dy to dbias, and returns Σdy·weight and Σdy·weight·u.
	NormSums func(dweight, dbias, x, weight, dy []float32, mean, rstd float32) (float32, float32)
	// NormGrad is (dy·weight - offset - u·slope)·rstd.
	NormGrad func(dst, x, weight, dy []float32, mean, rstd, offset, slope float32)
	// These serve a batch norm's channel. For c = x-mean, Centered is c·scale + shift,
	// CenteredSums returns Σdy and Σdy·c, and CenteredGrad is (dy - offset - c·slope)·scale.
	Centered     func(dst, x []float32, mean, scale, shift float32)
	CenteredSums func(x, dy []float32, mean float32) (float32, float32)
	CenteredGrad func(dst, x, dy []float32, mean, offset, slope, scale float32)
	// Rotate turns each point (x0, x1) by an angle.
	Rotate func(y0, y1, x0, x1, cos, sin []float32)
	// AdamW updates p, m and v in place. The rates are 1-β₁ and 1-β₂. Moments
	// below 2⁻¹⁰⁰ and 2⁻¹²⁰ become 0, before they can be denormals.
	AdamW func(p, m, v, grad []float32, scale, decay, rate1, beta2, rate2, step, debias, eps float32)
	// LSTM activates the sums of four gates in place, and gives the state after the memory before.
	LSTM func(input, forget, candidate, output, hidden, memory, before []float32)
	// LSTMGrad replaces the gates by the gradients of their sums, and dmemory by that of the memory before, plus dbefore.
	LSTMGrad func(input, forget, candidate, output, dmemory, dhidden, memory, before, dbefore []float32)
	// GRU activates the sums of two gates in place, and gives the candidate, from its two shares, and the hidden vector.
	GRU func(reset, update, candidate, hidden, input, recur, before []float32)
	// GRUGrad replaces the gates by the gradients of their sums, recur by its own, and dhidden by that of before.
	GRUGrad func(reset, update, recur, dinput, dhidden, candidate, before []float32)
	// These are the transforms of Winograd's F(2, 3), along one axis: from four inputs or three taps to four
	// points, and from four points to two results. A Grad is the transpose, which goes the other way.
	WinogradInput                      func(m0, m1, m2, m3, d0, d1, d2, d3 []float32)
	WinogradFilter, WinogradFilterGrad func(m0, m1, m2, m3, g0, g1, g2 []float32)
	WinogradOutput, WinogradOutputGrad func(y0, y1, m0, m1, m2, m3 []float32)

	// Operands says what the micro-kernels take each 32 bits of their operands to be.
	Operands Operands
	// Tiles[r] multiplies r rows, up to TileRows, by panels of TileCols columns.
	TileRows, TileCols int
	Tiles              []func(*Tile)
	// Tiles64 is Tiles for float64s, each of which counts as two in TileCols and in every stride.
	Tiles64 []func(*Tile)
	// NarrowTiles[v] is Tiles for only the first (v+1)·Lanes columns of one panel.
	Lanes       int
	NarrowTiles [][]func(*Tile)
	// PackLeft and PackRight cut rows, stride apart, into dense panels that are
	// TileRows and TileCols wide and panelStride apart. Both counts are positive.
	// Without PackLeft, the micro-kernels take only a row-major left operand.
	PackLeft, PackRight func(dst, src []float32, rows, stride, panels, panelStride int)
	// Transpose turns 8 rows of 8·blocks elements into as many rows of 8.
	// Transpose16 takes 16, and so writes whole cache lines. Only sets with wide panels have it.
	Transpose, Transpose16 func(dst, src []float32, dstStride, srcStride, blocks int)
}

// A Tile is the arguments of a micro-kernel, which computes
// Out = Left·Right (+ Out) (+ Addend). Strides count elements.
type Tile struct {
	Depth, Panels int

	Left                         *float32
	LeftRowStride, LeftColStride int
	Ahead                        *float32 // memory to fetch meanwhile, which need not be valid
	Right                        *float32 // dense panels of Depth rows
	PanelStride                  int

	Out          *float32
	OutStride    int
	Addend       *float32 // or nil
	AddendStride int
	Accumulate   bool
}

// Levels returns the instruction sets that this machine can run, fastest first.
func Levels() []*Kernels { return append(native(), &portable) }
