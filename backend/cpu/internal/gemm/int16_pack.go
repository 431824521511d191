package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// packWholeRight packs all of b into dst.
func (p *int16Product) packWholeRight(w *pool.Worker, dst []float32, b Matrix) {
	const width = 64
	packed := Panels{dst, p.blocks * p.blockWords()}
	w.Ranges(pool.Ceil(b.Cols, width), b.Rows*width, func(w *pool.Worker, lo, hi int) {
		p.packRight(w, packed.FromCol(p.Floats, lo*width), b.Part(0, lo*width, b.Rows, (hi-lo)*width), 0, p.blocks)
	})
}

// packRight rounds some blocks of m's rows into panels.
func (p *int16Product) packRight(w *pool.Worker, dst Panels, m Matrix, first, count int) {
	const width = 128
	k, size := p.Floats, 2*p.pairs
	if m.RowStride != 1 || m.ColStride == 1 {
		for block := range count {
			for col := 0; col < m.Cols; col += width {
				to := Panels{dst.FromCol(k, col).Data[block*p.blockWords():], dst.Stride}
				p.roundColumns(w, to, m.Part((first+block)*size, col, size, width))
			}
		}
		return
	}
	// Columns that are contiguous are rounded as rows, which leaves half as much to transpose.
	rows := pool.Scratch[float32](w, pool.Turned, simd.Int16Cols*simd.Int16LeftStride)
	for col := 0; col < m.Cols; col += simd.Int16Cols {
		for block := range count {
			piece := m.Part((first+block)*size, col, size, simd.Int16Cols).T()
			if piece.Rows < simd.Int16Cols {
				clear(rows)
			}
			p.roundRows(w, rows, piece)
			to := dst.FromCol(k, col).Data[block*p.blockWords():][col%k.TileCols : p.blockWords()]
			for row := 0; row < simd.Int16Cols; row += 8 {
				k.Transpose(to[row:], rows[row*simd.Int16LeftStride:], k.TileCols, simd.Int16LeftStride, p.pairs/8)
			}
			for row := range simd.Int16Cols {
				to[p.pairs*k.TileCols+row] = rows[row*simd.Int16LeftStride+p.pairs]
			}
		}
	}
}

// roundColumns rounds a piece that is no more than a block high into the start of some panels.
func (p *int16Product) roundColumns(w *pool.Worker, dst Panels, piece Matrix) {
	if piece.blocks != nil {
		p.scaleColumns(w, dst, piece)
		return
	}
	k, size := p.Floats, 2*p.pairs
	floats := Panels{pool.Scratch[float32](w, pool.Unpaired, size*roundUp(piece.Cols, k.TileCols)), size * k.TileCols}
	if piece.Rows < size || piece.Cols%simd.Int16Cols != 0 {
		clear(floats.Data)
	}
	floats.pack(k, w, piece)
	for col := 0; col < piece.Cols; col += simd.Int16Cols {
		to := dst.FromCol(k, col).Data[col%k.TileCols : p.blockWords()]
		p.Quantize(to, floats.FromCol(k, col).Data[col%k.TileCols:], p.pairs, k.TileCols)
	}
}

// roundRows rounds up to simd.Int16Cols contiguous rows, each no more than a block long, into rows of a left operand.
func (p *int16Product) roundRows(w *pool.Worker, dst []float32, piece Matrix) {
	if piece.blocks != nil {
		p.scaleRows(w, dst, piece)
		return
	}
	size := 2 * p.pairs
	if piece = piece.inMemory(w); piece.Cols < size {
		padded := Dense(pool.Scratch[float32](w, pool.Unpaired, piece.Rows*size), piece.Rows, size)
		for row := range piece.Rows {
			clear(padded.Row(row)[copy(padded.Row(row), piece.Row(row)):])
		}
		piece = padded
	}
	piece.check()
	p.QuantizeRows(dst[:piece.Rows*simd.Int16LeftStride], piece.Data[piece.Offset:], p.pairs, piece.RowStride, piece.Rows)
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

// packLeft rounds some of l's rows.
func (p *int16Product) packLeft(w *pool.Worker, l *int16Left, row, rows int) {
	rows, size := min(rows, l.rows-row), 2*p.pairs
	if p.Left.ColStride != 1 {
		for block := range l.count {
			p.packLeftColumns(w, l, block, row, rows)
		}
		return
	}
	const height = 8 // rows, whose blocks stay in the first-level cache
	for end := row + rows; row < end; row += height {
		for block := range l.count {
			piece := p.Left.Part(l.row+row, (l.first+block)*size, min(height, end-row), size)
			p.roundRows(w, l.data[block*l.distance+row*simd.Int16LeftStride:], piece)
		}
	}
}

// packLeftColumns rounds one block of some of l's rows as columns of the transpose, and turns them back.
func (p *int16Product) packLeftColumns(w *pool.Worker, l *int16Left, block, row, rows int) {
	k, part := p.Floats, p.Left.Part(l.row+row, (l.first+block)*2*p.pairs, rows, 2*p.pairs).T()
	rounded := Panels{pool.Scratch[float32](w, pool.Turned, p.rightWords(1, part.Cols)), p.blockWords()}
	p.roundColumns(w, rounded, part)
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
