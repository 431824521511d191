package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// randomMatrix is row-major, column-major, or reversed with gaps.
func randomMatrix(rng *rand.Rand, rows, cols, form int) Matrix {
	data := make([]float32, (1+form/2)*rows*cols+1)
	for i := range data {
		data[i] = rng.Float32() - 0.5
	}
	switch form {
	case 0:
		return Dense(data, rows, cols)
	case 1:
		return Dense(data, cols, rows).T()
	}
	return Matrix{Data: data, Rows: rows, Cols: cols, RowStride: -2 * cols, ColStride: -2, Offset: len(data) - 1}
}

func leader(threads int) *pool.Worker {
	w := new(pool.Worker)
	w.Lead(pool.New(threads))
	return w
}

func TestProductMatchesNaiveLoop(t *testing.T) {
	for _, k := range simd.Levels() {
		t.Run(k.Name, func(t *testing.T) { checkLevel(t, k) })
	}
}

// stored returns m in bfloat16, and rounds m's own elements to that.
func stored(m Matrix) Matrix {
	const d = dtype.BFloat16
	m.Half, m.DType = make([]uint16, len(m.Data)), d
	simd.Halves[d].Narrow(m.Half, m.Data)
	simd.Halves[d].Widen(m.Data, m.Half)
	m.Data = nil
	return m
}

func everyVariant(t *testing.T, test func(t *testing.T, k *simd.Kernels)) {
	for _, level := range simd.Levels() {
		for _, k := range append(level.BFloat16(), level) {
			t.Run(fmt.Sprint(k.Name, "/", k.Operands), func(t *testing.T) { test(t, k) })
		}
	}
}

// The oracle is the naive loop on operands that were rounded beforehand.
func TestBFloat16MatchesNaiveLoop(t *testing.T) {
	everyVariant(t, func(t *testing.T, k *simd.Kernels) {
		if k.Operands == simd.Float32s {
			return
		}
		eachProduct(k, func(name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool)) {
			checkPackingAndThreads(t, k, name, p, run)
			if !p.IsVector() {
				stored(p.Left)
				stored(p.Right)
			}
			compareToNaive(t, name, p)
		})
	})
}

func TestHalfOperandsMatchNaiveLoop(t *testing.T) {
	everyVariant(t, func(t *testing.T, k *simd.Kernels) {
		eachProduct(k, func(name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool)) {
			p.Left, p.Right = stored(p.Left), stored(p.Right)
			checkPackingAndThreads(t, k, name, p, run)
			compareToNaive(t, name, p)
		})
	})
}

func TestHalfResultIsTheFloat32OneRounded(t *testing.T) {
	everyVariant(t, func(t *testing.T, k *simd.Kernels) {
		eachProduct(k, func(name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool)) {
			half := *p
			if p.Addend.present() {
				half.Addend = stored(p.Addend)
			}
			run(func(w *pool.Worker) { p.Run(k, w) })
			want := stored(p.Out).Half
			for _, w := range []*pool.Worker{one, five} {
				half.Out = stored(Dense(make([]float32, p.Out.Rows*p.Out.Cols), p.Out.Rows, p.Out.Cols))
				if half.Run(k, w); !slices.Equal(half.Out.Half, want[:len(want)-1]) {
					t.Fatalf("%s differs on %d threads", name, w.Threads())
				}
			}
		})
	})
}

func checkLevel(t *testing.T, k *simd.Kernels) {
	eachProduct(k, func(name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool)) {
		checkPackingAndThreads(t, k, name, p, run)
		compareToNaive(t, name, p)
	})
}

// checkPackingAndThreads computes the product in ways that must all give the same bits.
func checkPackingAndThreads(t *testing.T, k *simd.Kernels, name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool)) {
	multiply := func(w *pool.Worker) { p.Run(k, w) }
	got, same := run(multiply)
	if !same {
		t.Fatalf("%s: threads change the result", name)
	}
	p.PackedLeft = make([]float32, LeftSize(k, p.Left.Rows, p.Left.Cols))
	p.PackedRight = make([]float32, Precision{Floats: k}.SmallSize(p.Right.Rows, p.Right.Cols))
	PackWholeLeft(k, five, p.PackedLeft, p.Left)
	Precision{Floats: k}.PackRight(five, p.PackedRight, p.Right)
	if packed, same := run(multiply); !same || !slices.Equal(got, packed) {
		t.Fatalf("%s: packing beforehand changes the result", name)
	}
}

var one, five = leader(1), leader(5)

// eachProduct checks products of many sizes and layouts. run computes one on one
// thread and on five.
func eachProduct(k *simd.Kernels, check func(name string, p *Product, run func(func(w *pool.Worker)) (got []float32, same bool))) {
	sizes := [][3]int{
		{1, 1, 1}, {3, 5, 0}, {1, 300, 70}, {1, 4200, 133}, {300, 1, 70}, {7, 17, 9}, {13, 33, 257}, {200, 10, 31},
		{25, 900, 40}, {1600, 9, 12}, {11, 20, 1100}, {14, 20, 1700}, {9, 20, 3300}, {97, 70, 300},
	}
	if !testing.Short() {
		sizes = append(sizes, [3]int{blockCols(maxDepth+1) + 3, 40, maxDepth + 1}, [3]int{13, leftPasses*blockCols(maxDepth+1) + 1, maxDepth + 1})
	}
	for rows := range k.TileRows {
		sizes = append(sizes, [3]int{rows + 1, 2*k.TileCols + 1, 7})
		for cols := k.Lanes; cols < k.TileCols; cols += k.Lanes {
			sizes = append(sizes, [3]int{rows + 1, cols, 53}, [3]int{rows + 1, k.TileCols + cols - 1, 5})
		}
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, size := range sizes {
		for forms := range 9 {
			rows, cols, depth := size[0], size[1], size[2]
			p := Product{Left: randomMatrix(rng, rows, depth, forms/3), Right: randomMatrix(rng, depth, cols, forms%3)}
			if forms%2 == 0 {
				p.Addend = randomMatrix(rng, rows, cols, 0)
			}
			check(fmt.Sprint(k.Name, size, forms), &p, func(multiply func(w *pool.Worker)) ([]float32, bool) {
				var results [][]float32
				for _, w := range []*pool.Worker{one, five} {
					p.Out = randomMatrix(rng, rows, cols, 0)
					multiply(w)
					results = append(results, p.Out.Data[:rows*cols])
				}
				return results[0], slices.Equal(results[0], results[1])
			})
		}
	}
}

func compareToNaive(t *testing.T, name string, p *Product) {
	t.Helper()
	for row := range p.Out.Rows {
		for col := range p.Out.Cols {
			want := 0.0
			for i := range p.Left.Cols {
				want += float64(p.Left.at(row, i)) * float64(p.Right.at(i, col))
			}
			if p.Addend.Data != nil {
				want += float64(p.Addend.at(row, col))
			}
			if got := float64(p.Out.at(row, col)); !(math.Abs(got-want) < 1e-5) {
				t.Fatalf("%s: element (%d, %d) is %v, want %v", name, row, col, got, want)
			}
		}
	}
}

// BenchmarkPeak runs the micro-kernel from the first-level cache on every thread.
func BenchmarkPeak(b *testing.B) {
	const depth, repeats = 128, 20000
	k, w := simd.Levels()[0], leader(0)
	for b.Loop() {
		w.For(w.Threads(), func(w *pool.Worker, _ int) {
			data := pool.Scratch[float32](w, pool.Own, (depth+k.TileRows)*k.TileCols)
			tile := simd.Tile{
				Depth: depth, Panels: 1, Left: &data[0], LeftRowStride: 1, LeftColStride: k.TileRows,
				Right: &data[0], Out: &data[depth*k.TileCols], OutStride: k.TileCols,
			}
			for range repeats {
				k.Tiles[k.TileRows](&tile)
			}
		})
	}
	reportRate(b, w.Threads()*repeats*depth*k.TileRows*k.TileCols)
}

func reportRate(b *testing.B, multiplyAdds int) {
	b.ReportMetric(2*float64(multiplyAdds)*float64(b.N)/b.Elapsed().Seconds()/1e9, "GFLOP/s")
}

func BenchmarkProduct(b *testing.B) {
	k, w, rng := simd.Levels()[0], leader(0), rand.New(rand.NewPCG(1, 2))
	for _, size := range [][3]int{{1024, 768, 768}, {1024, 3072, 768}, {1024, 768, 3072}, {256, 3072, 768}} {
		for _, form := range []string{"NN", "NT", "TN"} {
			rows, cols, depth := size[0], size[1], size[2]
			p := Product{
				Out:   randomMatrix(rng, rows, cols, 0),
				Left:  randomMatrix(rng, rows, depth, int(form[0]-'N')/6),
				Right: randomMatrix(rng, depth, cols, int(form[1]-'N')/6),
			}
			b.Run(fmt.Sprintf("%dx%dx%d/%s", rows, cols, depth, form), func(b *testing.B) {
				for b.Loop() {
					p.Run(k, w)
				}
				reportRate(b, rows*cols*depth)
			})
		}
	}
}
