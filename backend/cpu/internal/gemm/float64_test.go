package gemm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

func TestMultiply64MatchesANaiveLoop(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	random := func(rows, cols, form int) Matrix64 {
		m := Matrix64{Data: make([]float64, 1+(rows+1)*(cols+1)), Offset: 1, Rows: rows, Cols: cols, RowStride: cols + 1, ColStride: 1}
		for i := range m.Data {
			m.Data[i] = rng.NormFloat64()
		}
		switch form {
		case 1:
			m.RowStride, m.ColStride = 1, rows+1
		case 2:
			m.Offset, m.RowStride = m.Offset+(rows-1)*m.RowStride, -m.RowStride
		}
		return m
	}
	at := func(m Matrix64, row, col int) *float64 { return &m.Data[m.Offset+row*m.RowStride+col*m.ColStride] }
	w := new(pool.Worker)
	w.Lead(pool.New(2))
	for _, k := range simd.Levels() {
		for i := range 60 {
			rows, cols, depth, accumulate := 1+rng.IntN([]int{7, 120}[i%2]), 1+rng.IntN([]int{40, 40, 300}[i%3]), 1+rng.IntN([]int{9, 70, 70, 70, 1500}[i%5]), rng.IntN(2) == 0
			out, left, right := random(rows, cols, 0), random(rows, depth, rng.IntN(3)), random(depth, cols, rng.IntN(3))
			want := out
			want.Data = slices.Clone(out.Data)
			for cell := range rows * cols {
				sum := at(want, cell/cols, cell%cols)
				if !accumulate {
					*sum = 0
				}
				for j := range depth {
					*sum += *at(left, cell/cols, j) * *at(right, j, cell%cols)
				}
			}
			Multiply64(k, w, out, left, right, accumulate)
			if !slices.EqualFunc(out.Data, want.Data, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
				t.Fatalf("%s: case %d, of %d×%d×%d, is wrong", k.Name, i, rows, cols, depth)
			}
		}
	}
}
