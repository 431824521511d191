// Package quant holds the formats of frozen weights. Each cuts the rows of a matrix into
// blocks, which are llama.cpp's, so that exporting one is a copy.
//
// A matrix in blocks is a Uint8 tensor of [rows, blocks, bytes], and its last size tells the format.
package quant

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// A Format is the number of bytes in one of its blocks.
type Format int

// The formats. A block of Q8 or Q4 is a float16 scale, and a code for each of 32 weights.
const (
	BF16 Format = 2  // one weight
	Q8   Format = 34 // Q8_0: signed bytes
	Q4   Format = 18 // IQ4_NL: places in Levels, of weights 0 to 15 in the low halves of the bytes, and the rest in the high
)

// BlockWidth is the number of weights in a block that has a scale.
const BlockWidth = 32

// Levels are the values of Q4's codes, which are closer together near 0, as weights do.
var Levels = [16]int8{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

// Valid reports whether f is one of the formats.
func (f Format) Valid() bool { return f == BF16 || f == Q8 || f == Q4 }

// Width returns the number of weights in a block.
func (f Format) Width() int {
	if f == BF16 {
		return 1
	}
	return BlockWidth
}

// Bytes returns the size of that many weights, a whole number of blocks.
func (f Format) Bytes(weights int) int { return weights / f.Width() * int(f) }

// Decode fills dst, a whole number of blocks.
func (f Format) Decode(dst []float32, blocks []byte) {
	for ; len(dst) > 0; dst, blocks = dst[f.Width():], blocks[f:] {
		bits := binary.LittleEndian.Uint16(blocks)
		if f == BF16 {
			dst[0] = dtype.FromBFloat16(bits)
			continue
		}
		scale := dtype.FromFloat16(bits)
		for i, code := range blocks[2:f] {
			if f == Q8 {
				dst[i] = scale * float32(int8(code))
			} else {
				dst[i], dst[i+BlockWidth/2] = scale*float32(Levels[code&15]), scale*float32(Levels[code>>4])
			}
		}
	}
}

// Encode rounds x, a whole number of blocks.
func (f Format) Encode(blocks []byte, x []float32) {
	for ; len(x) > 0; x, blocks = x[f.Width():], blocks[f:] {
		switch f {
		case BF16:
			binary.LittleEndian.PutUint16(blocks, dtype.ToBFloat16(x[0]))
		case Q8:
			encodeQ8(blocks, (*[BlockWidth]float32)(x))
		default:
			encodeQ4(blocks, (*[BlockWidth]float32)(x))
		}
	}
}

// farthest returns the weight of the greatest size, with its sign, or one that is NaN.
func farthest(x *[BlockWidth]float32) float32 {
	var most uint32
	for _, v := range x {
		most = max(most, bits.RotateLeft32(math.Float32bits(v), 1))
	}
	return math.Float32frombits(bits.RotateLeft32(most, -1))
}

// putScale stores a scale, and returns the inverse of what was stored, or 0.
func putScale(block []byte, scale float32) float32 {
	stored := dtype.ToFloat16(scale)
	binary.LittleEndian.PutUint16(block, stored)
	if scale = dtype.FromFloat16(stored); scale == 0 {
		return 0
	}
	return 1 / scale
}

func encodeQ8(block []byte, x *[BlockWidth]float32) {
	inverse := putScale(block, float32(math.Abs(float64(farthest(x))))/127)
	for i, v := range x {
		block[2+i] = byte(min(max(int32(float32(v*inverse)+256.5)-256, -127), 127))
	}
}

// nearest has the code and the level that are closest to each half step from -256 on.
var nearest = func() (table [1024]struct {
	code  uint32
	level float32
}) {
	code := 0
	for i := range table {
		if code < 15 && i-512 >= int(Levels[code])+int(Levels[code+1]) {
			code++
		}
		table[i].code, table[i].level = uint32(code), float32(Levels[code])
	}
	return table
}()

func place(x, inverse float32) int32 { return int32(float32(x*(2*inverse))+512) & 1023 }

// encodeQ4 tries putting the farthest weight at several points near each end of the levels,
// and takes the codes that leave the least squared error at their best scale.
func encodeQ4(block []byte, x *[BlockWidth]float32) {
	far := farthest(x)
	scale, explained := far, float32(0) // which stay so for a block of zeros, or one that is not finite
	for _, end := range [...]float32{-139, -131, -123, -115, -107, 105, 113, 121} {
		var xy, yy float32
		inverse := end / far
		for _, v := range x {
			y := nearest[place(v, inverse)].level
			xy, yy = xy+float32(v*y), yy+float32(y*y) // unfused, so that every CPU makes the same blocks
		}
		if fit := xy * xy / yy; fit > explained {
			scale, explained = xy/yy, fit
		}
	}
	inverse := putScale(block, scale)
	for i, v := range x[:BlockWidth/2] {
		block[2+i] = byte(nearest[place(v, inverse)].code | nearest[place(x[i+BlockWidth/2], inverse)].code<<4)
	}
}
