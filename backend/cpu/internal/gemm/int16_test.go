package gemm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

func drawn(rows, cols int, transposed bool, draw func(row, col int) float32) Matrix {
	m := Dense(make([]float32, rows*cols), rows, cols)
	if transposed {
		m = Dense(m.Data, cols, rows).T()
	}
	for i := range m.Data {
		m.Data[m.index(i/cols, i%cols)] = draw(i/cols, i%cols)
	}
	return m
}

func int16Result(q *simd.Int16, threads int, p Product) []float32 {
	var w pool.Worker
	w.Lead(pool.New(threads))
	p.Out.Data = slices.Clone(p.Out.Data)
	p.runInt16(q, &w)
	return p.Out.Data
}

func TestInt16IsNearerThanBFloat16AndTheSameFromEveryKernel(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	normal := func(int, int) float32 { return float32(rng.NormFloat64()) }
	draws := map[string]func(row, col int) float32{
		"normal":   normal,
		"constant": func(int, int) float32 { return -3 }, // whose sums come nearest to overflowing
		"tiny":     func(int, int) float32 { return 1e-20 * normal(0, 0) },
		"outliers": func(_, col int) float32 { return normal(0, 0) * map[bool]float32{true: 1000, false: 1}[col%97 == 5] },
		"zeros":    func(row, _ int) float32 { return normal(0, 0) * float32(row%2) },
	}
	for name, draw := range draws {
		for i, shape := range [][3]int{{7, 64, 64}, {2, 257, 65}, {100, 300, 70}, {50, 2400, 130}, {1600, 70, 100}, {3, 64, 1100}} {
			rows, inner, cols := shape[0], shape[1], shape[2]
			if testing.Short() && name != "normal" {
				break
			}
			p := Product{Out: drawn(rows, cols, false, draw), Left: drawn(rows, inner, i%2 == 1, draw), Right: drawn(inner, cols, i%3 == 1, normal)}
			if p.Accumulate = i%3 == 2; i%3 == 0 {
				p.Addend = drawn(rows, cols, false, draw)
			}
			if name == "constant" {
				p.Right = drawn(inner, cols, false, draw)
			}
			variants := simd.Levels()[0].Int16()
			got := int16Result(variants[0], 3, p)
			for _, q := range variants {
				packed := p
				packed.PackedRight = make([]float32, Precision{Int16: q}.RightSize(inner, cols))
				Precision{Int16: q}.PackRight(new(pool.Worker), packed.PackedRight, p.Right)
				if !slices.Equal(int16Result(q, 1, p), got) || !slices.Equal(int16Result(q, 2, packed), got) {
					t.Errorf("%s %v: %s differs from %s", name, shape, q.Name, variants[0].Name)
				}
			}
			var miss, bfloat16Miss, size float64
			round := func(x float32) float64 { return float64(dtype.FromBFloat16(dtype.ToBFloat16(x))) }
			for at := 0; at < len(got); at += 7 {
				row, col, exact, rounded := at/cols, at%cols, 0.0, 0.0
				for k := range inner {
					a, b := p.Left.at(row, k), p.Right.at(k, col)
					exact, rounded = exact+float64(a)*float64(b), rounded+round(a)*round(b)
				}
				start := map[int]Matrix{0: p.Addend, 2: p.Out}[i%3]
				value := float64(got[at])
				if start.Data != nil {
					value -= float64(start.Data[at])
				}
				miss, bfloat16Miss, size = math.Hypot(miss, value-exact), math.Hypot(bfloat16Miss, rounded-exact), math.Hypot(size, exact)
			}
			if !(miss <= max(bfloat16Miss/4, 4e-4*size)) {
				t.Errorf("%s %v: the error is %g of %g, and bfloat16's %g", name, shape, miss, size, bfloat16Miss)
			}
		}
	}
}

func TestASmallInt16ProductIsTheSameAsALargeOne(t *testing.T) {
	rng, w := rand.New(rand.NewPCG(1, 2)), new(pool.Worker)
	normal := func(int, int) float32 { return float32(rng.NormFloat64()) }
	for _, q := range simd.Levels()[0].Int16() {
		for i, shape := range [][3]int{{144, 72, 301}, {13, 1100, 136}, {301, 13, 136}, {5, 300, 200}} {
			rows, inner, cols := shape[0], shape[1], shape[2]
			precision, right := Precision{Floats: q.Floats, Int16: q}, drawn(inner, cols, i%2 == 0, normal)
			from := precision.Alignment()
			p := Product{Left: drawn(rows, inner, i == 2, normal), Right: right.Part(0, from, inner, cols), Accumulate: i >= 2}
			p.Out = drawn(rows, cols-from, false, normal)
			want := int16Result(q, 2, p)
			packed := precision.PackSmall(w, make([]float32, precision.SmallSize(inner, cols)), right)
			if packed.FromCol(from).Multiply(w, p.Out, p.Left, p.Accumulate); !slices.Equal(p.Out.Data, want) {
				t.Errorf("%s differs for %v", q.Name, shape)
			}
		}
	}
}

func TestWhatIsNotFiniteReachesAnInt16Result(t *testing.T) {
	for _, q := range simd.Levels()[0].Int16() {
		for _, bad := range []float64{math.Inf(1), math.Inf(-1), math.NaN()} {
			spoilt := func(row, col int) float32 {
				return map[bool]float32{true: float32(bad), false: 1}[row == 3 && col == 3]
			}
			got := int16Result(q, 1, Product{Out: drawn(8, 64, false, spoilt), Left: drawn(8, 300, false, spoilt), Right: drawn(300, 64, false, spoilt)})
			for at, value := range got {
				if finite := value-value == 0; finite == (at/64 == 3 || at%64 == 3) {
					t.Fatalf("%s with %v: element %d is %v", q.Name, bad, at, value)
				}
			}
		}
	}
}
