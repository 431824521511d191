package kernels

import (
	"math/bits"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

func indexKernel(name string, d dtype.DType, vector int) Kernel {
	return newKernel(name, "index.cu", typedef("T", d), macro("VECTOR", vector))
}

// checkIndices records a fault if index does not fit an axis of shape. An index
// equal to *ignored is allowed.
func (b *builder) checkIndices(op string, index operand, shape []int, axis int, ignored *int) {
	b.Faults[b.step] = backend.IndexError{Op: op, Axis: axis, Shape: shape}
	index.Layout = index.Distinct()
	allowed := []any{0, false}
	if ignored != nil {
		allowed = []any{*ignored, true}
	}
	b.each(indexKernel("check_indices", dtype.Float32, 1), index.Size(), faultRecord, b.step+1, b.view(index), index.Size(), shape[axis], allowed)
}

func (b *builder) gather(s *plan.Step) {
	out, table, index, axis := s.Out[0], s.In[0], s.In[1], s.Ints[0]
	b.checkIndices(s.Op.String(), index, table.Shape, axis, nil)
	size, stride, last := table.Shape[axis], table.Strides[axis], len(table.Shape)-1
	table.Layout = layout.Layout{Shape: index.Shape, Strides: layout.With(table.Strides, axis, 0), Offset: table.Offset}
	n := vectorFor(perAccess(table.DType), out, table)
	if axis == last || index.Strides[last] != 0 || stride%n != 0 {
		n = 1
	}
	firsts := func(o operand) []any {
		o.Layout = o.Slice(last, 0, n, o.Shape[last]/n)
		return b.view(o)
	}
	l := b.each(indexKernel("gather", table.DType, n), out.Size()/n, firsts(out), firsts(table), firsts(index), out.Size()/n, size, stride)
	l.Bytes = 2 * bytesOf(out)
}

// minSorted is the number of rows from which sorting their indices costs less than scanning them.
const minSorted = 128

func (b *builder) scatterAdd(s *plan.Step) {
	table, index, source, axis := s.Out[0], s.In[0], s.In[1], s.Ints[0]
	if index.Size() == 0 {
		return
	}
	b.checkIndices(s.Op.String(), index, table.Shape, axis, nil)
	length, stride := index.Shape[axis], table.Strides[axis]
	columns := index.Size() / length
	if axis == 0 && length >= minSorted && index.Index(0, 0).IsUniform() && source.IsDense() && columns == stride {
		index.Layout = index.Leading(1)
		b.scatterRows(reshaped(table, table.Shape[0], columns), index, reshaped(source, length, columns))
		return
	}
	last := layout.AxisLast(len(index.Shape), axis)
	order := append([]int{axis}, last[:len(last)-1]...)
	// Enough threads to fill a GPU, as long as each has a few indices of its own.
	residues := 1 << bits.Len(uint(min(length/8, (1<<16)/columns)))
	table.Layout, index.Layout, source.Layout = table.Index(axis, 0), index.Permute(order), source.Permute(order)
	b.each(indexKernel("scatter_add", table.DType, 1), columns*residues,
		faultRecord, b.view(table), b.view(source), b.view(index), columns, length, residues, stride)
}

func (b *builder) scatterRows(table, index, source operand) {
	length, width := source.Shape[0], source.Shape[1]
	order, n := b.scratch(dtype.Int64, length), vectorFor(perAccess(table.DType), table, source)
	b.argSort(order, index, false)
	blocks := min(length*ceil(width, warp*n), 8*b.gpu.Multiprocessors)
	l := b.launch(indexKernel("scatter_rows", table.DType, n), blocks, blockSize, faultRecord, table, source, b.view(index), order, length, width)
	l.Bytes = bytesOf(source) + 2*min(bytesOf(table), bytesOf(source))
}
