package simd

import (
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/quant"
)

// Blocks reads one format of frozen weights. Widening is exact and memory bounds the rest,
// so every level shares these routines. Their portable twin is [quant.Format.Decode].
type Blocks struct {
	quant.Format
	widen func(dst []float32, blocks []byte) // whole blocks
	// dotRows may be nil. It takes rows that are whole groups of 32 weights, and x in the given order within each, if any.
	dotRows func(dst, x []float32, rows []byte)
	order   *[quant.BlockWidth]int
}

var bf16Blocks, q8Blocks, q4Blocks = Blocks{Format: quant.BF16, widen: widenBF16}, Blocks{Format: quant.Q8, widen: quant.Q8.Decode}, Blocks{Format: quant.Q4, widen: quant.Q4.Decode}

func widenBF16(dst []float32, blocks []byte) {
	Halves[dtype.BFloat16].Widen(dst, dtype.View[uint16](blocks[:2*len(dst)]))
}

// BlocksOf returns the routines of a format.
func BlocksOf(f quant.Format) *Blocks {
	switch f {
	case quant.Q8:
		return &q8Blocks
	case quant.Q4:
		return &q4Blocks
	}
	return &bf16Blocks
}

// Widen fills dst with the weights of a row, from any one on.
func (b *Blocks) Widen(dst []float32, row []byte, first int) {
	width := b.Width()
	_ = row[b.Bytes(first+len(dst)+width-1)-1]
	for len(dst) > 0 {
		n, blocks := len(dst)/width*width, row[b.Bytes(first):]
		if first%width == 0 && n > 0 {
			b.widen(dst[:n], blocks)
		} else {
			var block [quant.BlockWidth]float32
			b.Decode(block[:], blocks)
			n = copy(dst, block[first%width:])
		}
		dst, first = dst[n:], first+n
	}
}

func (b *Blocks) isDirect(x []float32) bool { return b.dotRows != nil && len(x)%quant.BlockWidth == 0 }

// Arrange returns x as DotRows takes it, in spare if that is another order.
func (b *Blocks) Arrange(spare, x []float32) []float32 {
	if !b.isDirect(x) || b.order == nil {
		return x
	}
	for group := 0; group < len(x); group += quant.BlockWidth {
		for i, from := range b.order {
			spare[group+i] = x[group+from]
		}
	}
	return spare
}

// DotRows sets each element of dst to the dot product of a row with x. Spare is as long as x.
func (b *Blocks) DotRows(k *Kernels, dst, x []float32, rows []byte, spare []float32) {
	if b.isDirect(x) {
		b.dotRows(dst, x, rows[:b.Bytes(len(dst)*len(x))])
		return
	}
	for i := range dst {
		b.Widen(spare, rows[b.Bytes(i*len(x)):], 0)
		dst[i] = k.Dot(x, spare)
	}
}
