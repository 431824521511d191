package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// SuitsInt16 reports whether a weight of that shape is large enough to repay rounding.
func SuitsInt16(rows, cols int) bool { return min(rows, cols) >= 64 }

// GainsFromInt16 reports whether a product's weight suits it. That is its right operand or,
// if the left is transposed as in a weight's gradient, its result. So the number of examples changes no rounding.
func (p *Product) GainsFromInt16() bool {
	other := p.Left.Cols
	if p.Left.RowStride == 1 && p.Left.ColStride > 1 {
		other = p.Out.Rows
	}
	plain := p.Out.Half == nil && (!p.Accumulate || !p.Addend.present()) && p.Out.Rows*p.Left.Cols > 0
	return plain && SuitsInt16(other, p.Out.Cols) && !p.IsVector()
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
	return &int16Product{p, q, pool.Ceil(inner, size), size / 2}
}

// blockWords is the size of one block of a panel.
func (p *int16Product) blockWords() int { return (p.pairs + 1) * p.Floats.TileCols }

// rightWords is the size of some blocks of some columns.
func (p *int16Product) rightWords(blocks, cols int) int {
	return blocks * p.blockWords() * pool.Ceil(cols, p.Floats.TileCols)
}

// Int16RightSize returns how many elements PackInt16Right needs for a matrix.
func Int16RightSize(q *simd.Int16, rows, cols int) int {
	p := newInt16Product(q, nil, rows)
	return p.rightWords(p.blocks, cols)
}

// PackInt16Right packs b into dst, as the PackedRight of [Product.RunInt16].
func PackInt16Right(q *simd.Int16, w *pool.Worker, dst []float32, b Matrix) {
	const width = 64
	p := newInt16Product(q, nil, b.Rows)
	b = asRight(q.Floats, b)
	packed := Panels{dst, p.blocks * p.blockWords()}
	w.Ranges(pool.Ceil(b.Cols, width), b.Rows*width, func(w *pool.Worker, lo, hi int) {
		p.packRight(w, packed.FromCol(q.Floats, lo*width), b.Part(0, lo*width, b.Rows, (hi-lo)*width), 0, p.blocks)
	})
}

// packRight rounds some blocks of m's rows into panels.
func (p *int16Product) packRight(w *pool.Worker, dst Panels, m Matrix, first, count int) {
	k, size := p.Floats, 2*p.pairs
	width := k.TileCols // a transposed piece stays in the first-level cache; any other is read in longer runs
	if m.ColStride == 1 {
		width = 128
	}
	floats := Panels{pool.Scratch[float32](w, pool.Unpaired, size*width), size * k.TileCols}
	round := func(block, col int) {
		piece := m.Part((first+block)*size, col, size, width)
		if piece.Rows < size || piece.Cols%simd.Int16Cols != 0 {
			clear(floats.Data[:floats.Stride*pool.Ceil(piece.Cols, k.TileCols)])
		}
		floats.pack(k, w, piece)
		for at := 0; at < piece.Cols; at += simd.Int16Cols {
			to := dst.FromCol(k, col+at).Data[block*p.blockWords():][:p.blockWords()]
			p.Quantize(to[at%k.TileCols:], floats.FromCol(k, at).Data[at%k.TileCols:], p.pairs, k.TileCols)
		}
	}
	for i, pieces := 0, pool.Ceil(m.Cols, width); i < count*pieces; i++ { // in the order of m's memory
		if m.ColStride == 1 {
			round(i/pieces, i%pieces*width)
		} else {
			round(i%count, i/count*width)
		}
	}
}

// An int16Left is some rows of the left operand, rounded: a matrix for each of some blocks, whose rows are simd.Int16LeftStride apart.
type int16Left struct {
	data                   []float32
	row, rows              int
	first, count, distance int // of the blocks
}

func (p *int16Product) newLeft(w *pool.Worker, row, rows, first, count int) int16Left {
	l := int16Left{row: row, rows: min(rows, p.Out.Rows-row), first: first, count: min(count, p.blocks-first)}
	l.distance = roundUp(l.rows, simd.Int16Cols) * simd.Int16LeftStride
	l.data = pool.Scratch[float32](w, pool.Left, l.count*l.distance)
	return l
}

// packLeft rounds one block of some of l's rows, as columns of the transpose, and turns them back.
func (p *int16Product) packLeft(w *pool.Worker, l *int16Left, block, row, rows int) {
	k, part := p.Floats, p.Left.Part(l.row+row, 0, min(rows, l.rows-row), p.Left.Cols).T()
	rounded := Panels{pool.Scratch[float32](w, pool.Turned, p.rightWords(1, part.Cols)), p.blockWords()}
	p.packRight(w, rounded, part, l.first+block, 1)
	for col := 0; col < part.Cols; col += simd.Int16Cols {
		from := rounded.FromCol(k, col).Data[col%k.TileCols:]
		to := l.data[block*l.distance+(row+col)*simd.Int16LeftStride:][:simd.Int16Cols*simd.Int16LeftStride]
		for pair := 0; pair < p.pairs; pair += 8 {
			k.Transpose(to[pair:], from[pair*k.TileCols:], simd.Int16LeftStride, k.TileCols, simd.Int16Cols/8)
		}
		for i, scale := range from[p.pairs*k.TileCols:][:simd.Int16Cols] {
			to[i*simd.Int16LeftStride+p.pairs] = scale
		}
	}
}

// passBlocks is how many blocks a pass over a task's result adds to it. It changes no bits.
func (p *int16Product) passBlocks() int {
	const most = 3 * simd.Int16Block / 2 // pairs, so that a strip of the left operand stays in the first-level cache
	return pool.Ceil(p.blocks, pool.Ceil(p.blocks, most/p.pairs))
}

// RunInt16 computes a product that [Product.GainsFromInt16], on w's threads.
func (p Product) RunInt16(q *simd.Int16, w *pool.Worker) {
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
			groups := pool.Ceil(left.rows, packRows)
			w.Ranges(groups*left.count, packRows*2*p.pairs, func(w *pool.Worker, lo, hi int) {
				for i := lo; i < hi; i++ {
					p.packLeft(w, &left, i%left.count, i/left.count*packRows, packRows)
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
	cols, pass := p.Out.Cols, p.passBlocks()
	if p.PackedRight == nil {
		p.PackedRight = pool.Scratch[float32](w, pool.Right, p.rightWords(p.blocks, cols))
		PackInt16Right(p.Int16, w, p.PackedRight, p.Right)
	}
	bands := splitRows(p.Floats, w.Threads(), p.Out.Rows, cols, p.blocks*p.pairs)
	w.For(len(bands), func(w *pool.Worker, i int) {
		for first := 0; first < p.blocks; first += pass {
			left := p.newLeft(w, bands[i].row, bands[i].rows, first, pass)
			for block := range left.count {
				p.packLeft(w, &left, block, 0, left.rows)
			}
			for col := 0; col < cols; col += width {
				p.multiply(w, &left, task{0, left.rows, col, width}, 0, left.count)
			}
		}
	})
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
