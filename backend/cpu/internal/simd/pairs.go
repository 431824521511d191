package simd

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// Operands is the form in which micro-kernels take their operands.
type Operands uint8

// The forms of operands.
const (
	Float32s Operands = iota
	Rounded           // to bfloat16, in a float32
	Pairs             // of bfloat16s that are neighbours in the inner dimension, the first in the low half
)

// PairDepth divides the depth of every product of pairs.
const PairDepth = 16

// BFloat16 returns the variants of k that multiply in bfloat16, fastest first.
// The first takes Pairs only if the CPU has instructions for them.
func (k *Kernels) BFloat16() []*Kernels {
	rounded := *k
	rounded.Operands = Rounded
	if k == &portable {
		return []*Kernels{&rounded, k.withPairs("portable-pairs", []func(*Tile){nil, portableTile(1, pairsTimesPanel), portableTile(2, pairsTimesPanel)})}
	}
	return append(nativePairs(k), &rounded)
}

func (k Kernels) withPairs(name string, tiles []func(*Tile)) *Kernels {
	k.Name, k.Operands, k.Tiles, k.TileRows = name, Pairs, tiles, len(tiles)-1
	k.Lanes, k.NarrowTiles, k.PackLeft = k.TileCols, nil, nil
	return &k
}

func roundBFloat16(dst, x []float32) {
	for i := range dst {
		dst[i] = dtype.FromBFloat16(dtype.ToBFloat16(x[i]))
	}
}

func pairBFloat16(high, low float32) float32 {
	return math.Float32frombits(uint32(dtype.ToBFloat16(high))<<16 | uint32(dtype.ToBFloat16(low)))
}

func pairsTimesPanel(left *float32, stride int, panel []float32) (sums [portableCols]float32) {
	halves := func(pair float32) (high, low float32) {
		bits := math.Float32bits(pair)
		return dtype.FromBFloat16(uint16(bits >> 16)), dtype.FromBFloat16(uint16(bits))
	}
	for i, pair := range panel {
		a, b := halves(*element(left, i/portableCols*stride))
		c, d := halves(pair)
		sums[i%portableCols] += a*c + b*d
	}
	return sums
}
