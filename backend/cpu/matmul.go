package cpu

import (
	"runtime"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// AddsInPlace is true of thin products, such as LoRA's, whose time goes in memory traffic.
// They are one block deep, so the micro-kernel reads each addend before it stores the sum.
func (d *device) AddsInPlace(s *plan.Step) bool {
	const thin = 64
	out, rank := s.Out[0], len(s.Out[0].Shape)
	inner := s.In[0].Shape[rank-1]
	return out.DType == dtype.Float32 && 0 < inner && inner <= thin && min(out.Shape[rank-2], out.Shape[rank-1]) > 1
}

func matmulKernel(_ *simd.Kernels, s *plan.Step) kernel {
	switch s.Out[0].DType {
	case dtype.Float64:
		return plainMatmul[float64](s)
	case dtype.Int64:
		return plainMatmul[int64](s)
	}
	out, rank := s.Out[0], len(s.Out[0].Shape)
	batches := out.Leading(rank - 2).Size()
	work := out.Size() / batches * s.In[0].Shape[rank-1]
	return func(r *run) {
		product := func(i int) gemm.Product {
			p := gemm.Product{Out: matrix(r, out, i), Left: matrix(r, s.In[0], i), Right: matrix(r, s.In[1], i)}
			if len(s.In) > 2 {
				p.Addend = matrix(r, s.In[2], i)
			}
			return p
		}
		k := r.device.products
		if s.In[0].DType == dtype.Float16 {
			k = r.simd
		}
		var left, right []float32
		if p := product(0); !p.IsVector() {
			var blocks [2]*heap.Block
			left, blocks[0] = r.packed(k, s.In[0], true, batches*p.Out.Cols)
			right, blocks[1] = r.packed(k, s.In[1], false, batches*p.Out.Rows)
			defer runtime.KeepAlive(blocks)
		}
		multiply := func(w *pool.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				p := product(i)
				p.PackedLeft, p.PackedRight = left, right
				p.Run(k, w)
			}
		}
		if batches >= 4*r.Threads() || batches > 1 && work < 1<<22 {
			r.Ranges(batches, work/16, multiply)
		} else {
			multiply(r.Worker, 0, batches)
		}
	}
}

// multiply computes a product in the device's precision.
func (r *run) multiply(w *pool.Worker, p *gemm.Product) { p.Run(r.device.products, w) }

// multipliedBothWays marks the bindings that a plan multiplies both as they are and
// transposed, as a backward pass does. Keeping those packed would triple their memory.
func multipliedBothWays(p *plan.Plan) []bool {
	byRows, byCols, both := make([]bool, len(p.Bindings)), make([]bool, len(p.Bindings)), make([]bool, len(p.Bindings))
	for _, s := range p.Steps {
		for i := 0; i < 2 && s.Op == graph.MatMul; i++ {
			if slot, strides := p.Slots[s.In[i].Slot], s.In[i].Strides; slot.Place == plan.Bound {
				rowMajor, at := strides[len(strides)-1] == 1, slot.Index
				byRows[at], byCols[at] = byRows[at] || rowMajor, byCols[at] || !rowMajor
				both[at] = byRows[at] && byCols[at]
			}
		}
	}
	return both
}

// packed returns an operand that is one unchanging matrix in packed form, and
// the block that holds it; or nil if it should be packed as it is used. With many
// uses of each element, packing is too small a share to be worth the memory.
func (r *run) packed(k *simd.Kernels, o operand, left bool, uses int) ([]float32, *heap.Block) {
	const worthwhile, manyUses = 1 << 10, 256 // elements, and rows or columns
	slot := r.slots[o.Slot]
	if uses >= manyUses || slot.Place != plan.Bound || r.bothWays[slot.Index] || !o.Leading(len(o.Shape)-2).IsUniform() {
		return nil, nil
	}
	m, binding := matrix(r, o, 0), r.bindings[slot.Index]
	if m.Rows*m.Cols < worthwhile {
		return nil, nil
	}
	key := packingKey{left, binding.Offset + m.Offset*o.DType.Size(), m.Rows, m.Cols, m.RowStride, m.ColStride}
	p := binding.Buffer.(*buffer).packingFor(key)
	if p == nil {
		return nil, nil
	}
	p.once.Do(func() {
		size, pack := gemm.PanelsSize, gemm.PackWholeRight
		if left {
			size, pack = gemm.LeftSize, gemm.PackWholeLeft
		}
		// Without the memory, it is packed piecemeal like any other.
		if block, err := heap.Alloc(4 * size(k, m.Rows, m.Cols)); err == nil {
			pack(k, r.Worker, dtype.View[float32](block.Bytes), m)
			p.block = block
		}
	})
	if p.block == nil {
		return nil, nil
	}
	return dtype.View[float32](p.block.Bytes), p.block
}

// plainMatmul serves the types that have no tuned path. It copies blocks of the
// right operand so that the inner loop is a dot product of contiguous runs.
func plainMatmul[T lane](s *plan.Step) kernel {
	const width = 32
	a, b, out := s.In[0], s.In[1], s.Out[0]
	row, col := len(out.Shape)-2, len(out.Shape)-1
	rows, cols, depth := out.Shape[row], out.Shape[col], a.Shape[col]
	strips := pool.Ceil(cols, width)
	return func(r *run) {
		left, right, result := elements[T](r, a), elements[T](r, b), dense[T](r, out)
		r.Ranges(out.Leading(row).Size()*strips, rows*depth*min(cols, width), func(w *pool.Worker, lo, hi int) {
			scratch := pool.Scratch[T](w, pool.Right, (width+1)*depth)
			line, columns := scratch[:depth], scratch[depth:]
			for task := lo; task < hi; task++ {
				batch, first := task/strips, task%strips*width
				n := min(width, cols-first)
				for j := range n {
					strided(columns[j*depth:][:depth], right, b.Leading(row).At(batch)+(first+j)*b.Strides[col], b.Strides[row])
				}
				for i := batch * rows; i < (batch+1)*rows; i++ {
					strided(line, left, a.Leading(col).At(i), a.Strides[col])
					dst := result[i*cols+first:][:n]
					for j := range dst {
						dst[j] = dot(line, columns[j*depth:])
					}
					if len(s.In) > 2 {
						addInto(dst, elements[T](r, s.In[2])[s.In[2].At(i*cols+first):])
					}
				}
			}
		})
	}
}

func dot[T lane](x, y []T) T {
	var s0, s1, s2, s3 T
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for i, v := range x {
		s0 += v * y[i]
	}
	return (s0 + s1) + (s2 + s3)
}
