package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// asVector returns the product as a row times a matrix that can be read where it
// is. Each element of that is used once, so packing it would only add a pass.
func (p Product) asVector() (Product, bool) {
	if p.Accumulate {
		return p, false
	}
	if p.Out.Rows > 1 && p.Out.Cols == 1 {
		p = Product{Out: p.Out.T(), Left: p.Right.T(), Right: p.Left.T(), Addend: p.Addend.T()}
	}
	return p, p.Out.Rows == 1 && p.Out.rowMajor() && p.Left.rowMajor() && (p.Right.rowMajor() || p.Right.colMajor())
}

// IsVector reports whether the product has no use for packed operands.
func (p *Product) IsVector() bool {
	_, ok := p.asVector()
	return ok
}

func (p *Product) runVector(k *simd.Kernels, w *pool.Worker) {
	out, x := p.Out.Row(0), p.Left.Row(0)
	if columns := p.Right.T(); columns.rowMajor() {
		w.Ranges(len(out), len(x), func(_ *pool.Worker, lo, hi int) {
			for col := lo; col < hi; col++ {
				out[col] = k.Dot(x, columns.Row(col))
			}
		})
	} else {
		weighRows(k, w, out, x, p.Right)
	}
	switch {
	case p.Addend.Data == nil:
	case p.Addend.rowMajor():
		k.Add(out, out, p.Addend.Row(0))
	default:
		for col := range out {
			out[col] += p.Addend.at(0, col)
		}
	}
}

// weighRows sets out to Σ x[i]·m[i]. Threads take bands of rows, which are long
// runs of memory, and each band has a sum of its own.
func weighRows(k *simd.Kernels, w *pool.Worker, out, x []float32, m Matrix) {
	const height, width = 64, 4096
	bands, strips := pool.Ceil(len(x), height), pool.Ceil(len(out), width)
	sums := Dense(pool.Scratch[float32](w, pool.Left, bands*len(out)), bands, len(out))
	w.Ranges(bands*strips, min(len(x), height)*min(len(out), width), func(_ *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			band, col := i/strips, i%strips*width
			part, weights := m.Part(band*height, col, height, width), x[band*height:]
			sum, row := sums.Row(band)[col:][:part.Cols], 0
			for clear(sum); row+4 <= part.Rows; row += 4 {
				k.AddScaled4(sum, part.Row(row), part.Row(row+1), part.Row(row+2), part.Row(row+3),
					weights[row], weights[row+1], weights[row+2], weights[row+3])
			}
			for ; row < part.Rows; row++ {
				k.AddScaled(sum, part.Row(row), weights[row])
			}
		}
	})
	copy(out, sums.Row(0))
	for band := 1; band < bands; band++ {
		k.Add(out, out, sums.Row(band))
	}
}
