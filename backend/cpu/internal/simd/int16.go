package simd

import (
	"math"
	"unsafe"

	"github.com/scree-ml/scree/internal/compiler/quant"
)

// Int16 holds the routines that multiply float32 matrices in 16-bit integers. All of them give the same bits.
//
// Each run of up to Int16Block elements along the inner dimension is rounded with a scale of its own, chosen so that
// its 2-norm is under √(2³¹). By Cauchy–Schwarz, no partial sum of the products of two runs can then overflow an int32.
type Int16 struct {
	Name string
	// Floats lays operands out, and has the sizes of the tiles.
	Floats *Kernels
	// Quantize rounds Int16Cols columns of 2·pairs rows. Each element of dst gets the integers of two rows, the
	// first in its low half, and one more row gets the columns' scales. Both have rows that are stride apart.
	// A column with an infinity or a NaN has such a scale.
	Quantize func(dst, src []float32, pairs, stride int)
	// QuantizeRows is Quantize for up to Int16Cols rows of 2·pairs elements, stride apart. They become rows of a left operand.
	QuantizeRows func(dst, src []float32, pairs, stride, rows int)
	// Tiles[r] multiplies r rows.
	Tiles []func(*Int16Tile)
	// Codes has the routines for each format of blocks that has scales.
	Codes map[quant.Format]*Codes
	// RoundVector prepares x, of whole blocks, for [CodeDot], and returns its scale.
	RoundVector func(dst []int16, x []float32) float32
}

const (
	// Int16Block is the most elements that share a scale.
	Int16Block = 256
	// Int16Norm bounds the 2-norm of a block. It leaves room under √(2³¹) for what rounding adds.
	Int16Norm = 46300
	// Int16Unit divides the size of a block.
	Int16Unit = 16
	// Int16Cols is how many columns Quantize takes.
	Int16Cols = 16
	// Int16LeftStride is the distance between rows in a block of the left operand. A row's scale follows its pairs.
	Int16LeftStride = Int16Block/2 + 8
)

// An Int16Tile is the arguments of a micro-kernel, which computes Out = Start + Left·Right, one block after another.
type Int16Tile struct {
	Pairs, Blocks, Panels int

	Left            *float32
	LeftBlockStride int
	Right           *float32 // panels of dense blocks, each of Pairs+1 rows
	PanelStride     int

	Out         *float32
	OutStride   int
	Start       *float32 // or nil for zeros; it may be Out
	StartStride int
}

// Int16 returns the variants that go with k, fastest first.
func (k *Kernels) Int16() []*Int16 {
	tiles := []func(*Int16Tile){nil, portableInt16Tile(1), portableInt16Tile(2)}
	floats := portable
	floats.TileCols, floats.Lanes, floats.PackRight = portableInt16Cols, Int16Cols, portablePack(portableInt16Cols)
	return append(nativeInt16(k), &Int16{
		Name: "portable", Floats: &floats, Quantize: quantize, QuantizeRows: quantizeRows, Tiles: tiles, Codes: portableCodes(), RoundVector: roundVector,
	})
}

// The constants of quantize, which the assembly shares.
const (
	leastLargestBits = 0x0d800000 // 2⁻¹⁰⁰, so that a scale is never a denormal
	normShift        = 4          // the norm is taken of integers that have been shifted, so that it fits an int32
	normSlack        = 16         // the most that shifting can have taken from it
	normLimit        = Int16Norm << (15 - normShift)
)

func quantize(dst, src []float32, pairs, stride int) {
	for col := range Int16Cols {
		quantizeRun(dst[col:], src[col:], pairs, stride)
	}
}

func quantizeRows(dst, src []float32, pairs, stride, rows int) {
	for row := range rows {
		quantizeRun(dst[row*Int16LeftStride:], src[row*stride:], pairs, 1)
	}
}

// largestOf returns the greatest magnitude among some elements, stride apart, or a NaN among them.
func largestOf(x []float32, count, stride int) float32 {
	bits := uint32(leastLargestBits)
	for i := range count {
		bits = max(bits, math.Float32bits(x[i*stride])&^(1<<31))
	}
	return math.Float32frombits(bits)
}

func roundToInteger(x float32) int32 { return int32(math.RoundToEven(float64(x))) }

// quantizeRun first fills the int16 range with a run, and then shrinks the run until its norm is within the limit.
func quantizeRun(dst, src []float32, pairs, stride int) {
	inverse, squares := math.MaxInt16/largestOf(src, 2*pairs, stride), int32(0)
	var integers [Int16Block]int32
	for i := 0; i < 2*pairs && inverse > 0; i++ {
		integers[i] = roundToInteger(src[i*stride] * inverse)
		squares += (integers[i] >> normShift) * (integers[i] >> normShift)
	}
	norm := float32(math.Sqrt(float64(float32(squares)))) + normSlack
	factor := int32(min(normLimit/norm, math.MaxInt16)) // in units of 2⁻¹⁵
	shrunk := func(i int) uint32 { return uint32(uint16((integers[i]*factor + 1<<14) >> 15)) }
	for pair := range pairs {
		*(*uint32)(unsafe.Pointer(&dst[pair*stride])) = shrunk(2*pair) | shrunk(2*pair+1)<<16
	}
	dst[pairs*stride] = 1 << 15 / float32(factor) / inverse
}

// portableInt16Cols is the width of AVX-512's panels, so that any CPU tests their packing.
const portableInt16Cols = 64

func portableInt16Tile(rows int) func(*Int16Tile) {
	integers := func(words *float32, count int) [][2]int16 {
		return unsafe.Slice((*[2]int16)(unsafe.Pointer(words)), count)
	}
	return func(t *Int16Tile) {
		for i := range t.Panels * rows * t.Blocks {
			panel, row, block := i/t.Blocks/rows, i/t.Blocks%rows, i%t.Blocks
			left := element(t.Left, block*t.LeftBlockStride+row*Int16LeftStride)
			right := element(t.Right, panel*t.PanelStride+block*(t.Pairs+1)*portableInt16Cols)
			var sums [portableInt16Cols]int32
			for pair, a := range integers(left, t.Pairs) {
				for col, b := range integers(element(right, pair*portableInt16Cols), portableInt16Cols) {
					sums[col] += int32(a[0])*int32(b[0]) + int32(a[1])*int32(b[1])
				}
			}
			for col, sum := range sums {
				out := element(t.Out, row*t.OutStride+panel*portableInt16Cols+col)
				value := float32(float32(float32(sum)**element(left, t.Pairs)) * *element(right, t.Pairs*portableInt16Cols+col))
				if block > 0 {
					value += *out
				} else if t.Start != nil {
					value += *element(t.Start, row*t.StartStride+panel*portableInt16Cols+col)
				}
				*out = value
			}
		}
	}
}
