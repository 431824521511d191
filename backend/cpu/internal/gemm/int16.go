package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/quant"
)

// suitsInt16 reports whether a weight of that shape is large enough to repay rounding.
func suitsInt16(rows, cols int) bool { return min(rows, cols) >= 64 }

// gainsFromInt16 reports whether a product's weight suits it. That is its right operand or,
// if the left is transposed as in a weight's gradient, its result. So the number of examples changes no rounding.
func (p *Product) gainsFromInt16() bool {
	other := p.Left.Cols
	if p.Left.RowStride == 1 && p.Left.ColStride > 1 {
		other = p.Out.Rows
	}
	plain := p.Out.Half == nil && (!p.Accumulate || !p.Addend.present()) && p.Out.Rows*p.Left.Cols > 0
	return plain && suitsInt16(other, p.Out.Cols)
}

// An int16Product is a product whose inner dimension has been cut into blocks of equal size, with zeros after its end.
type int16Product struct {
	*Product
	*simd.Int16
	blocks, pairs int
}

func newInt16Product(q *simd.Int16, p *Product, inner int) *int16Product {
	blocks := pool.Ceil(inner, simd.Int16Block)
	size := roundUp(pool.Ceil(inner, blocks), simd.Int16Unit)
	if p != nil && p.Right.blocks != nil { // whole blocks of the format, with the least padding
		size = roundUp(size, quant.BlockWidth)
		if shorter := roundUp(pool.Ceil(inner, blocks+1), quant.BlockWidth); roundUp(inner, shorter) < roundUp(inner, size) {
			size = shorter
		}
	}
	return &int16Product{p, q, pool.Ceil(inner, size), size / 2}
}

// blockWords is the size of one block of a panel.
func (p *int16Product) blockWords() int { return (p.pairs + 1) * p.Floats.TileCols }

// rightWords is the size of some blocks of some columns.
func (p *int16Product) rightWords(blocks, cols int) int {
	return blocks * p.blockWords() * pool.Ceil(cols, p.Floats.TileCols)
}

// passBlocks is how many blocks a pass over a task's result adds to it. It changes no bits.
func (p *int16Product) passBlocks() int {
	const most = 3 * simd.Int16Block / 2 // pairs, so that a strip of the left operand stays in the first-level cache
	return pool.Ceil(p.blocks, pool.Ceil(p.blocks, most/p.pairs))
}

func (p Product) runInt16(q *simd.Int16, w *pool.Worker) {
	p.Left, p.Right = asLeft(q.Floats, p.Left), asRight(q.Floats, p.Right)
	newInt16Product(q, &p, p.Left.Cols).run(w)
}

func (p *int16Product) run(w *pool.Worker) {
	k, rows, cols := p.Floats, p.Out.Rows, p.Out.Cols
	p.Out.check()
	pass := p.passBlocks()
	width := max(blockFloats/p.rightWords(pass, 1), 1) * k.TileCols
	if rows >= cols && rows >= packRows && p.rightWords(p.blocks, cols) <= 3*blockFloats {
		p.runByRows(w, width)
		return
	}
	height := roundUp(pool.Ceil(rows, pool.Ceil(rows, slabRows)), k.TileRows)
	for row := 0; row < rows; row += height {
		for first := 0; first < p.blocks; first += 3 * pass {
			left := p.newLeft(w, row, height, first, 3*pass)
			group := packRows
			if p.Left.ColStride == 1 {
				group = simd.Int16Cols
			}
			w.Ranges(pool.Ceil(left.rows, group), group*left.count*2*p.pairs, func(w *pool.Worker, lo, hi int) {
				for i := lo; i < hi; i++ {
					p.packLeft(w, &left, i*group, group)
				}
			})
			tasks := split(k, w.Threads(), left.rows, cols, left.count*p.pairs, width)
			w.For(len(tasks), func(w *pool.Worker, i int) {
				for block := 0; block < left.count; block += pass {
					p.multiply(w, &left, tasks[i], block, min(pass, left.count-block))
				}
			})
		}
	}
}

// runByRows serves a right operand that is small enough for each thread to keep.
func (p *int16Product) runByRows(w *pool.Worker, width int) {
	cols := p.Out.Cols
	if p.PackedRight == nil {
		p.PackedRight = pool.Scratch[float32](w, pool.Right, p.rightWords(p.blocks, cols))
		p.packWholeRight(w, p.PackedRight, p.Right)
	}
	bands := splitRows(p.Floats, w.Threads(), p.Out.Rows, cols, p.blocks*p.pairs)
	w.For(len(bands), func(w *pool.Worker, i int) { p.runBand(w, bands[i].row, bands[i].rows, width) })
}

// runBand computes some whole rows on one thread, width columns at a time.
func (p *int16Product) runBand(w *pool.Worker, row, rows, width int) {
	pass := p.passBlocks()
	for first := 0; first < p.blocks; first += pass {
		left := p.newLeft(w, row, rows, first, pass)
		p.packLeft(w, &left, 0, left.rows)
		for col := 0; col < p.Out.Cols; col += width {
			p.multiply(w, &left, task{0, left.rows, col, width}, 0, left.count)
		}
	}
}

// multiply adds some of left's blocks to a task's part of the result.
func (p *int16Product) multiply(w *pool.Worker, left *int16Left, t task, block, count int) {
	k, first := p.Floats, left.first+block
	out := p.Out.Part(left.row+t.row, t.col, min(t.rows, left.rows-t.row), t.cols)
	var right Panels
	if p.PackedRight != nil {
		right = Panels{p.PackedRight[first*p.blockWords():], p.blocks * p.blockWords()}.FromCol(k, t.col)
	} else {
		right = Panels{pool.Scratch[float32](w, pool.Right, p.rightWords(count, out.Cols)), count * p.blockWords()}
		p.packRight(w, right, p.Right.Part(0, t.col, p.Right.Rows, out.Cols), first, count)
	}
	var start Matrix
	if first > 0 || p.Accumulate {
		start = out
	} else if p.Addend.present() {
		start = p.Addend.Part(left.row+t.row, t.col, out.Rows, out.Cols)
		start.check()
	}
	whole := out.Cols / k.TileCols
	tile := simd.Int16Tile{Pairs: p.pairs, Blocks: count, LeftBlockStride: left.distance, PanelStride: right.Stride}
	for row := 0; row < out.Rows; row += k.TileRows {
		rows := min(k.TileRows, out.Rows-row)
		tile.Left = &left.data[block*left.distance+(t.row+row)*simd.Int16LeftStride]
		if whole > 0 {
			tile.Right, tile.Panels, tile.Out, tile.OutStride, tile.Start = &right.Data[0], whole, &out.Data[out.index(row, 0)], out.RowStride, nil
			if start.Data != nil {
				tile.Start, tile.StartStride = &start.Data[start.index(row, 0)], start.RowStride
			}
			p.Tiles[rows](&tile)
		}
		if done := whole * k.TileCols; done < out.Cols {
			tile.Right = &right.Data[whole*right.Stride]
			p.edge(w, &tile, out.Part(row, done, rows, k.TileCols), start.Part(row, done, rows, k.TileCols))
		}
		for i := row; i < row+rows && first+count == p.blocks; i++ {
			p.activate(left.row+t.row+i, t.col, out.Row(i))
		}
	}
}

// edge computes the last, partial panel of a strip by way of spare memory.
func (p *int16Product) edge(w *pool.Worker, tile *simd.Int16Tile, out, start Matrix) {
	width := p.Floats.TileCols
	spare := pool.Scratch[float32](w, pool.Edge, out.Rows*width)
	tile.Panels, tile.Out, tile.OutStride, tile.Start, tile.StartStride = 1, &spare[0], width, nil, width
	for row := 0; row < out.Rows && start.Data != nil; row++ {
		tile.Start = tile.Out
		copy(spare[row*width:], start.Row(row))
	}
	p.Tiles[out.Rows](tile)
	for row := range out.Rows {
		copy(out.Row(row), spare[row*width:])
	}
}
