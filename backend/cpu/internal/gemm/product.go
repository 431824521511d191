package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// Sums are rounded once for each block of depth, so blockDepth must not depend
// on the threads. The other sizes change no bits.
const (
	blockDepth = 256
	// A slab is as much of the left operand as is packed at once, for all threads.
	slabRows, slabDepth = 16 * packRows, 4 * blockDepth
	// minShare is the fewest multiply-adds worth giving a thread.
	minShare = 1 << 18
)

// blockCols is the width at which a packed right block takes about 40% of the
// second-level cache, leaving room for what streams through.
var blockCols = min(max(cpuid.CPU.Cache.L2, 256<<10), 1<<20) * 3 / 8 / (4 * blockDepth)

// A Product is Out = Left·Right (+ Addend). Out and Addend have contiguous rows.
type Product struct {
	Out, Left, Right Matrix
	Addend           Matrix // absent if it has no Data

	// These hold operands that PackWholeLeft or PackWholeRight packed earlier.
	PackedLeft, PackedRight []float32
}

// Run computes the product on w's threads.
func (p *Product) Run(k *simd.Kernels, w *pool.Worker) {
	rows, cols, depth := p.Out.Rows, p.Out.Cols, p.Left.Cols
	switch {
	case depth == 0:
		for row := range rows {
			clear(p.Out.Row(row))
			if p.Addend.Data != nil {
				copy(p.Out.Row(row), p.Addend.Row(row))
			}
		}
	case p.PackedLeft != nil:
		p.runSlab(k, w, slab{left: p.Left, packed: p.PackedLeft})
	case p.Left.rowMajor() && (cols <= 2*blockCols || rows <= k.TileRows):
		p.runSlab(k, w, slab{left: p.Left}) // read too few times for packing to pay
	default:
		height := roundUp(pool.Ceil(rows, pool.Ceil(rows, slabRows)), k.TileRows)
		for row := 0; row < rows; row += height {
			for first := 0; first < depth; first += slabDepth {
				s := slab{row: row, depth: first, left: p.Left.Part(row, first, height, slabDepth)}
				s.packed = pool.Scratch[float32](w, pool.Left, LeftSize(k, s.left.Rows, s.left.Cols))
				PackWholeLeft(k, w, s.packed, s.left)
				p.runSlab(k, w, s)
			}
		}
	}
}

type slab struct {
	row, depth int // where it starts in the left operand
	left       Matrix
	packed     []float32 // or nil, to read left as it is
}

// runSlab gives each task some columns, which it packs into its own cache, and
// some rows only when the columns alone make too few tasks.
func (p *Product) runSlab(k *simd.Kernels, w *pool.Worker, s slab) {
	rows, cols := s.left.Rows, p.Out.Cols
	threads := min(w.Threads(), max(max(rows, 8)*cols*s.left.Cols/minShare, 1))
	panels := pool.Ceil(cols, k.TileCols)
	colParts := pool.Ceil(panels, max(blockCols/k.TileCols, 1))
	rowParts := 1
	if rows >= 2*packRows && cols < threads*blockCols/2 {
		rowParts = min(pool.Ceil(2*threads, colParts), rows/packRows)
	} else {
		colParts = min(roundUp(colParts, threads), panels)
	}
	height := roundUp(pool.Ceil(rows, rowParts), k.TileRows)
	task := func(w *pool.Worker, i int) {
		row, part := i/colParts*height, i%colParts
		col, end := part*panels/colParts*k.TileCols, (part+1)*panels/colParts*k.TileCols
		for depth := 0; depth < s.left.Cols; depth += blockDepth {
			block := p.block(k, w, &s, s.left.Part(row, depth, height, blockDepth), row, depth, col, end-col)
			block.Run(k, w)
		}
	}
	tasks := pool.Ceil(rows, height) * colParts
	if threads > 1 {
		w.For(tasks, task)
		return
	}
	for i := range tasks {
		task(w, i)
	}
}

// block returns the product of left, at (row, depth) of the slab, with some
// columns of the right operand.
func (p *Product) block(k *simd.Kernels, w *pool.Worker, s *slab, left Matrix, row, depth, col, cols int) Block {
	first, deep := s.depth+depth, left.Cols
	b := Block{Out: p.Out.Part(s.row+row, col, left.Rows, cols), Left: left, Accumulate: first > 0}
	if p.Addend.Data != nil && first+deep == p.Left.Cols {
		b.Addend = p.Addend.Part(s.row+row, col, left.Rows, cols)
	}
	if s.packed != nil {
		b.Left = Dense(s.packed[depth*roundUp(s.left.Rows, k.TileRows)+row*deep:], left.Rows, deep)
		b.stripStride = k.TileRows * deep
		if !left.rowMajor() {
			b.Left.RowStride, b.Left.ColStride = 1, k.TileRows
		}
	}
	if p.PackedRight != nil {
		b.Right = Panels{p.PackedRight[first*roundUp(p.Out.Cols, k.TileCols)+col*deep:], deep * k.TileCols}
	} else {
		b.Right = PackRight(k, pool.Scratch[float32](w, pool.Right, deep*cols), p.Right.Part(first, col, deep, cols))
	}
	return b
}
