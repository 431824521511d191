package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// A SmallRight is a right operand that is packed for products on one thread, such as attention's.
// If its precision has Int16, they are in int16 whatever their shape, and it must have rows.
type SmallRight struct {
	Panels
	precision Precision
}

// kernels returns the kernels whose panels c's products read.
func (c Precision) kernels() *simd.Kernels {
	if c.Int16 != nil {
		return c.Int16.Floats
	}
	return c.Floats
}

// SmallSize returns how many elements PackSmall needs for a matrix.
func (c Precision) SmallSize(rows, cols int) int {
	if c.Int16 != nil {
		p := newInt16Product(c.Int16, nil, rows)
		return p.rightWords(p.blocks, cols)
	}
	return depthFor(c.Floats, rows) * roundUp(cols, c.Floats.TileCols)
}

// PackSmall packs b into dst.
func (c Precision) PackSmall(w *pool.Worker, dst []float32, b Matrix) SmallRight {
	b = asRight(c.kernels(), b)
	if c.Int16 == nil {
		return SmallRight{packRight(c.Floats, w, dst, b), c}
	}
	p := newInt16Product(c.Int16, nil, b.Rows)
	packed := Panels{dst, p.blocks * p.blockWords()}
	p.packRight(w, packed, b, 0, p.blocks)
	return SmallRight{packed, c}
}

// Alignment returns a number of rows or columns at which a SmallRight can be cut.
func (c Precision) Alignment() int {
	if c.Floats.Operands == simd.Pairs {
		return max(c.Floats.TileCols, 2*simd.PairDepth)
	}
	return c.kernels().TileCols
}

// FromCol returns the operand without its first columns, a multiple of [Precision.Alignment].
func (r SmallRight) FromCol(col int) SmallRight {
	r.Panels = r.Panels.FromCol(r.precision.kernels(), col)
	return r
}

// FromRow is FromCol for rows. In int16, where rows share their scales, row must be 0.
func (r SmallRight) FromRow(row int) SmallRight {
	k := r.precision.Floats
	r.Data = r.Data[depthFor(k, row)*k.TileCols:]
	return r
}

// Multiply sets or adds to out, which is of float32s, the product of left with the
// start of the operand. In int16 it must take all of the operand's rows.
func (r SmallRight) Multiply(w *pool.Worker, out, left Matrix, accumulate bool) {
	k := r.precision.kernels()
	left = asLeft(k, left)
	if q := r.precision.Int16; q != nil {
		p := newInt16Product(q, &Product{Out: out, Left: left, Accumulate: accumulate, PackedRight: r.Data}, left.Cols)
		out.check()
		for row := 0; row < out.Rows; row += packRows {
			p.runBand(w, row, packRows, out.Cols)
		}
		return
	}
	b := Block{Out: out, Left: left, Right: r.Panels, Accumulate: accumulate}
	if left.convert != nil {
		packed := leftScratch(k, w, &b.Left)
		packLeft(k, w, packed, b.Left)
		b.readLeftFrom(k, packed)
	}
	b.Run(k, w)
}
