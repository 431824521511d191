package simd

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

func nativePairs(k *Kernels) (sets []*Kernels) {
	if k != &avx512 {
		return nil
	}
	narrower := *k
	narrower.TileCols, narrower.PackRight = pairCols, avx512PairPackRight
	if cpu.X86.HasAMXTile && cpu.X86.HasAMXBF16 && permitAMX() {
		tiles := []func(*Tile){nil}
		for rows := 1; rows <= 2*amxRows; rows++ {
			tiles = append(tiles, amxTile(rows))
		}
		sets = append(sets, narrower.withPairs("amx", tiles))
	}
	if cpu.X86.HasAVX512BF16 {
		sets = append(sets, narrower.withPairs("avx512-bf16", avx512PairTiles))
	}
	return sets
}

const amxRows, pairCols = 16, 32

// amxTile gives each of the eight tiles its rows, of 64 bytes.
func amxTile(rows int) func(*Tile) {
	const palette, widths, heights = 0, 16, 48 // places in the configuration
	upper, lower, multiply := min(rows, amxRows), max(rows-amxRows, 0), amxTile32
	if lower == 0 {
		multiply = amxTile16
	}
	config := [64]byte{palette: 1}
	for tile, height := range []int{upper, upper, lower, lower, upper, lower, PairDepth, PairDepth} {
		if height > 0 {
			config[widths+2*tile], config[heights+tile] = 64, byte(height)
		}
	}
	return func(t *Tile) {
		multiply(t, &config)
		for row := 0; row < rows && t.Addend != nil; row++ {
			out := unsafe.Slice(element(t.Out, row*t.OutStride), t.Panels*pairCols)
			avx512Add(out, out, unsafe.Slice(element(t.Addend, row*t.AddendStride), len(out)))
		}
	}
}
