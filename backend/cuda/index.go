package cuda

import (
	"math/bits"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/plan"
)

func indexFunction(name string, d dtype.DType) *function {
	return &function{source: kernels.Source("index.cu", kernels.Type("T", d)), name: name}
}

// checkIndices records a fault if index does not fit an axis of shape. An index
// equal to *ignored is allowed.
func (b *builder) checkIndices(op string, index operand, shape []int, axis int, ignored *int) {
	b.faults[b.step] = backend.IndexError{Op: op, Axis: axis, Shape: shape}
	index.Layout = index.Distinct()
	allowed := []any{0, false}
	if ignored != nil {
		allowed = []any{*ignored, true}
	}
	b.each(indexFunction("check_indices", dtype.Float32), index.Size(), faultRecord, b.step+1, b.view(index), index.Size(), shape[axis], allowed)
}

func (b *builder) gather(s *plan.Step) {
	table, index, axis := s.In[0], s.In[1], s.Ints[0]
	b.checkIndices(s.Op.String(), index, table.Shape, axis, nil)
	size, stride := table.Shape[axis], table.Strides[axis]
	table.Layout = layout.Layout{Shape: index.Shape, Strides: layout.With(table.Strides, axis, 0), Offset: table.Offset}
	b.each(indexFunction("gather", table.DType), index.Size(), b.view(s.Out[0]), b.view(table), b.view(index), index.Size(), size, stride)
}

func (b *builder) scatterAdd(s *plan.Step) {
	table, index, source, axis := s.Out[0], s.In[0], s.In[1], s.Ints[0]
	if index.Size() == 0 {
		return
	}
	b.checkIndices(s.Op.String(), index, table.Shape, axis, nil)
	last := layout.AxisLast(len(index.Shape), axis)
	order := append([]int{axis}, last[:len(last)-1]...)
	length, stride := index.Shape[axis], table.Strides[axis]
	columns := index.Size() / length
	// Enough threads to fill a GPU, as long as each has a few indices of its own.
	residues := 1 << bits.Len(uint(min(length/8, (1<<16)/columns)))
	table.Layout, index.Layout, source.Layout = table.Index(axis, 0), index.Permute(order), source.Permute(order)
	b.each(indexFunction("scatter_add", table.DType), columns*residues,
		faultRecord, b.view(table), b.view(source), b.view(index), columns, length, residues, stride)
}
