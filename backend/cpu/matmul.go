package cpu

import (
	"runtime"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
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
		return float64Matmul(s)
	case dtype.Int64:
		return integerMatmul(s)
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
			if op, ok := s.Fused.(fused.GELU); ok {
				p.Activation, p.Activated = r.geluRoutine(op), matrix(r, s.Out[len(s.Out)-1], i)
			}
			return p
		}
		first, precision := product(0), r.device.precision
		if s.In[0].DType == dtype.Float16 {
			precision.Floats = r.simd
		}
		var left, right []float32
		var blocks [2]*heap.Block
		defer runtime.KeepAlive(&blocks)
		switch precision = precision.For(&first); {
		case precision.Int16 != nil:
			right, blocks[1] = r.packed(precision, s.In[1], int16Right, batches*first.Out.Rows)
		case !first.IsVector():
			left, blocks[0] = r.packed(precision, s.In[0], floatLeft, batches*first.Out.Cols)
			right, blocks[1] = r.packed(precision, s.In[1], floatRight, batches*first.Out.Rows)
		}
		multiply := func(w *pool.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				p := product(i)
				p.PackedLeft, p.PackedRight = left, right
				precision.Run(w, &p)
			}
		}
		r.eachProduct(batches, work, multiply)
	}
}

// eachProduct shares out whole products if they are many or small. Otherwise the threads share each one.
func (r *run) eachProduct(batches, work int, multiply func(w *pool.Worker, lo, hi int)) {
	if batches >= 4*r.Threads() || batches > 1 && work < 1<<22 {
		r.Ranges(batches, work/16, multiply)
	} else {
		multiply(r.Worker, 0, batches)
	}
}

// multiply computes a product in the device's precision.
func (r *run) multiply(w *pool.Worker, p *gemm.Product) { r.device.precision.Run(w, p) }

// float32s is the precision of the products that are never rounded.
func (r *run) float32s() gemm.Precision { return gemm.Precision{Floats: r.simd} }

// multipliedBothWays marks the bindings that a plan multiplies both as they are and
// transposed, as a backward pass does. Keeping the transposes packed would triple their memory.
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
func (r *run) packed(precision gemm.Precision, o operand, form packedForm, uses int) ([]float32, *heap.Block) {
	const worthwhile, manyUses = 1 << 10, 256 // elements, and rows or columns
	slot := r.slots[o.Slot]
	if uses >= manyUses || slot.Place != plan.Bound || r.bothWays[slot.Index] || !o.Leading(len(o.Shape)-2).IsUniform() {
		return nil, nil
	}
	m, binding := matrix(r, o, 0), r.bindings[slot.Index]
	if m.Rows*m.Cols < worthwhile {
		return nil, nil
	}
	key := packingKey{form, binding.Offset + m.Offset*o.DType.Size(), m.Rows, m.Cols, m.RowStride, m.ColStride}
	p := binding.Buffer.(*buffer).packingFor(key)
	if p == nil {
		return nil, nil
	}
	p.once.Do(func() {
		size, pack := precision.RightSize(m.Rows, m.Cols), precision.PackRight
		if form == floatLeft {
			size = gemm.LeftSize(precision.Floats, m.Rows, m.Cols)
			pack = func(w *pool.Worker, dst []float32, m gemm.Matrix) { gemm.PackWholeLeft(precision.Floats, w, dst, m) }
		}
		// Without the memory, it is packed piecemeal like any other.
		if block, err := heap.Alloc(4 * size); err == nil {
			pack(r.Worker, dtype.View[float32](block.Bytes), m)
			p.block = block
		}
	})
	if p.block == nil {
		return nil, nil
	}
	return dtype.View[float32](p.block.Bytes), p.block
}
