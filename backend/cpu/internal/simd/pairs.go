package simd

import (
	"math"

	"github.com/scree-ml/scree/internal/dtype"
)

// PairDepth divides the depth of every product of pairs.
const PairDepth = 16

// Pairs returns the variants of k, fastest first, whose micro-kernels take each
// 32 bits of their operands as two bfloat16s. Their left operand is row-major.
func (k *Kernels) Pairs() []*Kernels {
	if k == &portable {
		return []*Kernels{k.withTiles("portable", []func(*Tile){nil, portableTile(1, pairsTimesPanel), portableTile(2, pairsTimesPanel)})}
	}
	return nativePairs(k)
}

func (k Kernels) withTiles(name string, tiles []func(*Tile)) *Kernels {
	k.Name, k.Tiles, k.TileRows = name, tiles, len(tiles)-1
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
