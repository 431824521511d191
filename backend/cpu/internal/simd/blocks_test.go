package simd

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/compiler/quant"
)

func TestBlocksMatchTheirTwins(t *testing.T) {
	const rows, cols = 11, 96
	rng := rand.New(rand.NewPCG(1, 2))
	for _, f := range []quant.Format{quant.BF16, quant.Q8, quant.Q4} {
		x, weights, stored := make([]float32, cols), make([]float32, rows*cols), make([]byte, f.Bytes(rows*cols))
		for i := range weights {
			weights[i], x[i%cols] = float32(rng.NormFloat64()), float32(rng.NormFloat64())
		}
		f.Encode(stored, weights)
		f.Decode(weights, stored)
		b := BlocksOf(f)
		for _, run := range [][2]int{{0, rows * cols}, {5, 9}, {16, 200}, {32, 100}} {
			got := make([]float32, run[1]-run[0])
			if b.Widen(got, stored, run[0]); !slices.Equal(got, weights[run[0]:run[1]]) {
				t.Errorf("format %d widens %v to %v", f, run, got)
			}
		}
		dots := make([]float32, len(Levels())*rows)
		for i, k := range Levels() {
			b.DotRows(k, dots[i*rows:][:rows], b.Arrange(k, make([]float32, cols), x), stored, make([]float32, cols))
		}
		for i, got := range dots {
			level, row, want := Levels()[i/rows].Name, i%rows, 0.0
			for i := range x {
				want += float64(x[i]) * float64(weights[row*cols+i])
			}
			if !(math.Abs(float64(got)-want) < 1e-5) {
				t.Errorf("%s: format %d gives row %d the product %v, want %v", level, f, row, got, want)
			}
		}
	}
}
