package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// blockFloats is the size of a packed block of the right operand: half of the
// second-level cache, which leaves room for what streams through.
var blockFloats = min(max(cpuid.CPU.Cache.L2, 256<<10), 1280<<10) / 2 / 4

// maxDepth bounds a block's share of the inner dimension (kc, in BLIS's terms). Each block
// reads and writes the result once, so deeper is better if the block stays wide enough.
// leftPasses is how often a left operand may be read in place before packing it pays.
var maxDepth, leftPasses = func() (int, int) {
	if cpuid.CPU.Cache.L2 >= 1<<20 {
		return 768, 16
	}
	return 256, 2
}()

// A slab is as much of the left operand as is packed at once, for all threads.
const slabRows, slabDepth = 16 * packRows, 1536

// blockDepth divides an inner dimension evenly. Sums are rounded once for each block,
// so it must not depend on the threads. The other sizes change no bits.
func blockDepth(inner int) int {
	inner = max(inner, 1)
	return roundUp(pool.Ceil(inner, pool.Ceil(inner, maxDepth)), simd.PairDepth)
}

// blockCols returns the width of a block (nc) for an inner dimension.
func blockCols(inner int) int { return blockFloats / max(blockDepth(inner), 256) }

// A Product is Out = Left·Right (+ Out) (+ Addend). Out and Addend have
// contiguous rows. Only a product whose inner dimension is not 0 can accumulate.
type Product struct {
	Out, Left, Right Matrix
	Addend           Matrix // absent if it has no Data
	Accumulate       bool

	// These hold operands that PackWholeLeft or PackWholeRight packed earlier.
	PackedLeft, PackedRight []float32
}

// Run computes the product on w's threads.
func (p *Product) Run(k *simd.Kernels, w *pool.Worker) {
	if v, ok := p.asVector(); ok && p.Left.Cols > 0 {
		v.runVector(k, w)
	} else {
		p.runMatrix(k, w)
	}
}

func (p *Product) runMatrix(k *simd.Kernels, w *pool.Worker) {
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
	case p.isTallAndTransposed():
		turned := Product{Out: Dense(pool.Scratch[float32](w, pool.Turned, rows*cols), cols, rows), Left: p.Right.T(), Right: p.Left.T()}
		turned.runMatrix(k, w)
		Transpose(k, w, p.Out, turned.Out)
	case rows >= cols && rows >= packRows && PanelsSize(k, depth, cols) <= 3*blockFloats:
		p.runByRows(k, w)
	case p.Left.rowMajor() && (cols <= leftPasses*blockCols(depth) || rows <= k.TileRows):
		p.runSlab(k, w, slab{left: p.Left}) // read too few times for packing to pay
	default:
		height := roundUp(pool.Ceil(rows, pool.Ceil(rows, slabRows)), k.TileRows)
		block := blockDepth(depth)
		deep := slabDepth / block * block
		for row := 0; row < rows; row += height {
			for first := 0; first < depth; first += deep {
				s := slab{row: row, depth: first, left: p.Left.Part(row, first, height, deep)}
				s.packed = pool.Scratch[float32](w, pool.Left, LeftSize(k, s.left.Rows, s.left.Cols))
				packLeftBlocks(k, w, s.packed, s.left, block)
				p.runSlab(k, w, s)
			}
		}
	}
}

// isTallAndTransposed reports whether the product is better made as its transpose, as with the weight's gradient
// of a layer with few inputs. Packing a transposed left operand is slow, and few columns do not repay it.
func (p *Product) isTallAndTransposed() bool {
	const few = 256
	plain := p.PackedRight == nil && p.Addend.Data == nil && !p.Accumulate
	return plain && !p.Left.rowMajor() && p.Left.colMajor() && p.Right.rowMajor() && p.Out.Cols <= few && min(p.Out.Rows, p.Left.Cols) >= 2*p.Out.Cols
}

// runByRows serves a right operand that is small enough for each thread to keep.
// It is packed once for all, and each task takes its own rows of the left.
func (p Product) runByRows(k *simd.Kernels, w *pool.Worker) {
	cols, depth := p.Out.Cols, p.Left.Cols
	if p.PackedRight == nil {
		p.PackedRight = pool.Scratch[float32](w, pool.Right, PanelsSize(k, depth, cols))
		PackWholeRight(k, w, p.PackedRight, p.Right)
	}
	bands := splitRows(k, w.Threads(), p.Out.Rows, cols, depth)
	deep := blockDepth(depth)
	width := roundUp(pool.Ceil(cols, pool.Ceil(cols, blockFloats/deep)), k.TileCols)
	w.For(len(bands), func(w *pool.Worker, i int) {
		for first := 0; first < depth; first += deep {
			s := slab{row: bands[i].row, depth: first, left: p.Left.Part(bands[i].row, first, bands[i].rows, deep)}
			if !s.left.rowMajor() {
				s.packed = pool.Scratch[float32](w, pool.Left, LeftSize(k, s.left.Rows, s.left.Cols))
				packLeft(k, s.packed, s.left.widened(w))
			}
			for col := 0; col < cols; col += width {
				block := p.block(k, w, &s, s.left, 0, 0, col, width)
				block.Run(k, w)
			}
		}
	})
}

type slab struct {
	row, depth int // where it starts in the left operand
	left       Matrix
	packed     []float32 // or nil, to read left as it is
}

func (p *Product) runSlab(k *simd.Kernels, w *pool.Worker, s slab) {
	deep := blockDepth(p.Left.Cols)
	tasks := split(k, w.Threads(), s.left.Rows, p.Out.Cols, s.left.Cols, blockCols(p.Left.Cols))
	w.For(len(tasks), func(w *pool.Worker, i int) {
		t := tasks[i]
		for depth := 0; depth < s.left.Cols; depth += deep {
			block := p.block(k, w, &s, s.left.Part(t.row, depth, t.rows, deep), t.row, depth, t.col, t.cols)
			block.Run(k, w)
		}
	})
}

// block returns the product of left, at (row, depth) of the slab, with some
// columns of the right operand.
func (p *Product) block(k *simd.Kernels, w *pool.Worker, s *slab, left Matrix, row, depth, col, cols int) Block {
	first, deep := s.depth+depth, left.Cols
	b := Block{Out: p.Out.Part(s.row+row, col, left.Rows, cols), Left: left, Accumulate: p.Accumulate || first > 0}
	if p.Addend.Data != nil && first+deep == p.Left.Cols {
		b.Addend = p.Addend.Part(s.row+row, col, left.Rows, cols)
	}
	if s.packed != nil {
		b.Left = Dense(s.packed[depth*roundUp(s.left.Rows, k.TileRows)+row*deep:], left.Rows, deep)
		b.stripStride = k.TileRows * deep
		if !left.byRows() {
			b.Left.RowStride, b.Left.ColStride = 1, k.TileRows
		}
	}
	if p.PackedRight != nil {
		b.Right = Panels{p.PackedRight[first*roundUp(p.Out.Cols, k.TileCols)+col*deep:], deep * k.TileCols}
	} else {
		b.Right = PackRight(k, pool.Scratch[float32](w, pool.Right, deep*cols), p.Right.Part(first, col, deep, cols).widened(w))
	}
	return b
}
