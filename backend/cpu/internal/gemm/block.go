package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// A Block is a product small enough for one thread's caches:
// Out = Left·Right (+ Out) (+ Addend). All are float32s in memory, and Out and Addend have contiguous rows.
type Block struct {
	Out, Left  Matrix
	Right      Panels
	Addend     Matrix // absent if it has no Data
	Accumulate bool

	// stripStride, if not 0, is the distance between strips of a packed Left.
	stripStride int
	// finish, if not nil, takes each row of Out once it is complete.
	finish func(row int, sums []float32)
	// oneStrip has every strip use the first TileRows rows of Out, which finish then stores elsewhere.
	oneStrip bool
}

// readLeftFrom replaces Left by what packLeft made of it.
func (b *Block) readLeftFrom(k *simd.Kernels, packed []float32) {
	byRows := packsByRows(k, &b.Left)
	b.Left, b.stripStride = Dense(packed, b.Left.Rows, b.Left.Cols), k.TileRows*b.Left.Cols
	if !byRows {
		b.Left.RowStride, b.Left.ColStride = 1, k.TileRows
	}
}

// Run computes the block. Each strip of Left stays in the first-level cache
// while Right streams past it from the second.
func (b *Block) Run(k *simd.Kernels, w *pool.Worker) {
	whole, rest := b.Out.Cols/k.TileCols, b.Out.Cols%k.TileCols
	strip := b.check(k)
	tile := simd.Tile{
		Depth: b.Left.Cols, Panels: whole,
		LeftRowStride: b.Left.RowStride, LeftColStride: b.Left.ColStride,
		Right: &b.Right.Data[0], PanelStride: b.Right.Stride,
		OutStride: b.Out.RowStride, AddendStride: b.Addend.RowStride, Accumulate: b.Accumulate,
	}
	for row, left := 0, b.Left.Offset; row < b.Left.Rows; row, left = row+k.TileRows, left+strip {
		rows, out := min(k.TileRows, b.Left.Rows-row), row
		if b.oneStrip {
			out = 0
		}
		tile.Left, tile.Out = &b.Left.Data[left], &b.Out.Data[b.Out.index(out, 0)]
		tile.Ahead = tile.Left
		if b.stripStride > 0 {
			tile.Ahead = &b.Left.Data[min(left+strip, len(b.Left.Data)-1)]
		}
		if b.Addend.Data != nil {
			tile.Addend = &b.Addend.Data[b.Addend.index(row, 0)]
		}
		if whole > 0 {
			k.Tiles[rows](&tile)
		}
		if rest > 0 {
			b.edge(k, w, &tile, out, rows)
		}
		for i := 0; i < rows && b.finish != nil; i++ {
			b.finish(row+i, b.Out.Row(out+i))
		}
	}
}

// check panics unless every operand is within its memory, and returns the
// distance between strips of Left.
func (b *Block) check(k *simd.Kernels) int {
	b.Out.check()
	if b.Addend.Data != nil {
		b.Addend.check()
	}
	_ = b.Right.Data[(pool.Ceil(b.Out.Cols, k.TileCols)-1)*b.Right.Stride+b.Left.Cols*k.TileCols-1]
	if b.stripStride == 0 {
		b.Left.check()
		return k.TileRows * b.Left.RowStride
	}
	_ = b.Left.Data[b.Left.Offset+pool.Ceil(b.Left.Rows, k.TileRows)*b.stripStride-1]
	return b.stripStride
}

// edge computes the last, partial panel of a strip. If that is not whole vectors, it goes by way of spare memory.
func (b *Block) edge(k *simd.Kernels, w *pool.Worker, tile *simd.Tile, row, rows int) {
	whole, first := *tile, tile.Panels*k.TileCols
	cols, multiply := b.Out.Cols-first, k.Tiles[rows]
	if narrow := (cols - 1) / k.Lanes; narrow < len(k.NarrowTiles) {
		multiply = k.NarrowTiles[narrow][rows]
	}
	tile.Right, tile.Panels = &b.Right.Data[tile.Panels*b.Right.Stride], 1
	if cols%k.Lanes == 0 {
		tile.Out = &b.Out.Data[b.Out.index(row, first)]
		if b.Addend.Data != nil {
			tile.Addend = &b.Addend.Data[b.Addend.index(row, first)]
		}
		multiply(tile)
		*tile = whole
		return
	}
	spare := pool.Scratch[float32](w, pool.Edge, rows*k.TileCols)
	tile.Out, tile.OutStride, tile.Addend, tile.Accumulate = &spare[0], k.TileCols, nil, false
	multiply(tile)
	*tile = whole
	for r := range rows {
		out := b.Out.Row(row + r)[first:]
		sums := spare[r*k.TileCols:][:len(out)]
		if b.Accumulate {
			k.Add(sums, sums, out)
		}
		if b.Addend.Data != nil {
			k.Add(sums, sums, b.Addend.Row(row + r)[first:])
		}
		copy(out, sums)
	}
}
