package cpu

import (
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A reduction folds the middle axis of [outer, length, inner] elements of lane
// T. Partial results are combined in the wider type A, which keeps long float32
// sums accurate, and in an order that does not depend on the threads.
type reduction[T, A lane] struct {
	op                   graph.Op // the elementwise form: Add, Maximum or Minimum
	program              *tileProgram
	outer, length, inner int
	out                  operand
	fold                 func(x []T) T
	combine              func(dst, x, y []T)
}

func reduceKernel(k *simd.Kernels, s *plan.Step) kernel {
	switch laneOf(s.Out[0].DType) {
	case dtype.Float64:
		return newReduction[float64, float64](k, s).run
	case dtype.Int64:
		return newReduction[int64, int64](k, s).run
	}
	red := newReduction[float32, float64](k, s)
	if s.Op == graph.Sum {
		red.fold, red.combine = k.Sum, k.Add
	}
	return red.run
}

var combiners = map[graph.Op]graph.Op{graph.Sum: graph.Add, graph.Max: graph.Maximum, graph.Min: graph.Minimum}

func newReduction[T, A lane](k *simd.Kernels, s *plan.Step) *reduction[T, A] {
	op := combiners[s.Op]
	red := &reduction[T, A]{op: op, out: s.Out[0]}
	red.fold = func(x []T) T { return fold(op, x) }
	red.combine = func(dst, x, y []T) { arithmetic(op, dst, x, y) }

	const twoVectors = 16
	var order []int
	order, red.outer, red.length, red.inner = layout.ForReduction(s.In[0].Shape, s.Ints, twoVectors)
	in := slices.Clone(s.In)
	for i := range in {
		in[i].Layout = in[i].Permute(order)
	}
	red.program = compileTiles(k, in, nil, s.Program)
	return red
}

func fold[T lane](op graph.Op, x []T) T {
	result := x[0]
	switch op {
	case graph.Add:
		for _, v := range x[1:] {
			result += v
		}
	case graph.Maximum:
		for _, v := range x[1:] {
			result = max(result, v)
		}
	default:
		for _, v := range x[1:] {
			result = min(result, v)
		}
	}
	return result
}

func (red *reduction[T, A]) run(r *run) {
	switch {
	case red.length == 0:
		clear(r.memory(red.out.Slot))
	case red.inner > 1:
		red.columns(r)
	case red.length > tileSize:
		red.longRows(r)
	default:
		red.shortRows(r)
	}
}

// storeLanes writes values to a dense operand, from element start on.
func storeLanes[T lane](r *run, o operand, start int, values []T) {
	size := o.DType.Size()
	dst := r.memory(o.Slot)[(o.Offset+start)*size:][:len(values)*size]
	if f := storages[o.DType].narrow; f != nil {
		f(dst, dtype.Bytes(values), nil, nil)
	} else {
		copy(dst, dtype.Bytes(values))
	}
}

func (red *reduction[T, A]) shortRows(r *run) {
	perTile := tileSize / red.length
	r.Ranges(red.outer, red.length, func(w *pool.Worker, lo, hi int) {
		t := red.program.on(r, w)
		for first := lo; first < hi; first += perTile {
			results := pool.Scratch[T](w, pool.Own, min(perTile, hi-first))
			x := read[T](&t, first*red.length, len(results)*red.length)
			for i := range results {
				results[i] = red.fold(x[i*red.length:][:red.length])
			}
			storeLanes(r, red.out, first, results)
		}
	})
}

func (red *reduction[T, A]) longRows(r *run) {
	const chunkTiles = 32
	chunks := pool.Ceil(red.length, chunkTiles*tileSize)
	partials := pool.Scratch[A](r.Worker, pool.Shared, red.outer*chunks)
	r.Ranges(len(partials), min(red.length, chunkTiles*tileSize), func(w *pool.Worker, lo, hi int) {
		t := red.program.on(r, w)
		for i := lo; i < hi; i++ {
			row, first := i/chunks, i%chunks*chunkTiles*tileSize
			folded := pool.Scratch[A](w, pool.Own, min(chunkTiles, pool.Ceil(red.length-first, tileSize)))
			for j := range folded {
				at := first + j*tileSize
				folded[j] = A(red.fold(read[T](&t, row*red.length+at, min(tileSize, red.length-at))))
			}
			partials[i] = fold(red.op, folded)
		}
	})
	results := pool.Scratch[T](r.Worker, pool.Own, red.outer)
	for row := range results {
		results[row] = T(fold(red.op, partials[row*chunks:][:chunks]))
	}
	storeLanes(r, red.out, 0, results)
}

// columns folds whole rows at a time, in blocks short enough to stay accurate, and
// then the blocks.
func (red *reduction[T, A]) columns(r *run) {
	const blockRows = 64
	blocks, strips := pool.Ceil(red.length, blockRows), pool.Ceil(red.inner, tileSize)
	width, perTile := pool.Ceil(red.inner, strips), 1
	if strips == 1 {
		perTile = tileSize / width
	}
	var partials []T // [outer, blocks, inner], unless one block is the whole
	if blocks > 1 {
		partials = pool.Scratch[T](r.Worker, pool.Shared, red.outer*blocks*red.inner)
	}
	r.Ranges(red.outer*blocks*strips, min(red.length, blockRows)*width, func(w *pool.Worker, lo, hi int) {
		t := red.program.on(r, w)
		for i := lo; i < hi; i++ {
			block, col := i/strips, i%strips*width
			outer, first := block/blocks, block%blocks*blockRows
			n, end := min(width, red.inner-col), min(first+blockRows, red.length)
			partial := pool.Scratch[T](w, pool.Own, n)
			var rows []T
			for row := first; row < end; row, rows = row+1, rows[n:] {
				if len(rows) == 0 {
					rows = read[T](&t, (outer*red.length+row)*red.inner+col, n*min(perTile, end-row))
				}
				if row == first {
					copy(partial, rows)
				} else {
					red.combine(partial, partial, rows[:n])
				}
			}
			if blocks > 1 {
				copy(partials[block*red.inner+col:], partial)
			} else {
				storeLanes(r, red.out, block*red.inner+col, partial)
			}
		}
	})
	if blocks > 1 {
		red.foldBlocks(r, partials, blocks)
	}
}

func (red *reduction[T, A]) foldBlocks(r *run, partials []T, blocks int) {
	const width = 256
	strips := pool.Ceil(red.inner, width)
	r.Ranges(red.outer*strips, blocks*min(red.inner, width), func(_ *pool.Worker, lo, hi int) {
		var totals, wide [width]A
		for i := lo; i < hi; i++ {
			outer, col := i/strips, i%strips*width
			n, own := min(width, red.inner-col), partials[outer*blocks*red.inner+col:]
			convert(totals[:n], own)
			for block := 1; block < blocks; block++ {
				convert(wide[:n], own[block*red.inner:])
				arithmetic(red.op, totals[:n], totals[:n], wide[:n])
			}
			convert(own[:n], totals[:n])
			storeLanes(r, red.out, outer*red.inner+col, own[:n])
		}
	})
}
