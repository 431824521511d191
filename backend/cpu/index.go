package cpu

import (
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/fault"
)

// An indexing pairs each element of a plain operand with the element of a table
// that an index of the same shape picks along one axis.
type indexing struct {
	op                  graph.Op
	table, index, plain operand
	axis                int
	// These have the index's shape without its last axis, along which rows run.
	tableRows, indexRows, plainRows layout.Layout
	width                           int
	tableStep, indexStep, plainStep int
	distinct                        layout.Layout // the index, without its repeats
}

func newIndexing(s *plan.Step, table, index, plain operand) *indexing {
	axis, last := s.Ints[0], len(index.Shape)-1
	base := layout.Layout{Shape: index.Shape, Strides: layout.With(table.Strides, axis, 0), Offset: table.Offset}
	return &indexing{
		op: s.Op, table: table, index: index, plain: plain, axis: axis,
		tableRows: base.Leading(last), indexRows: index.Leading(last), plainRows: plain.Leading(last),
		width: index.Shape[last], tableStep: base.Strides[last], indexStep: index.Strides[last], plainStep: plain.Strides[last],
		distinct: index.Distinct().Collapse(),
	}
}

// check comes before any write, so that a bad index changes nothing.
func (x *indexing) check(r *run) bool {
	indices, size := elements[int64](r, x.index), x.table.Shape[x.axis]
	for i := range x.distinct.Size() {
		if v := indices[x.distinct.At(i)]; v < 0 || v >= int64(size) {
			r.err = fault.OfIndex(&backend.IndexError{Op: x.op.String(), Index: v, Axis: x.axis, Shape: x.table.Shape})
			return false
		}
	}
	return true
}

// walk visits some rows. Where a row is one run in both operands, as in an
// embedding, it is visited whole.
func walk[T any](x *indexing, r *run, lo, hi int, visit func(table, plain []T)) {
	table, plain, indices := elements[T](r, x.table), elements[T](r, x.plain), elements[int64](r, x.index)
	stride, length := x.table.Strides[x.axis], 1
	if x.indexStep == 0 && x.tableStep == 1 && x.plainStep == 1 {
		length = x.width
	}
	for row := lo; row < hi; row++ {
		t, i, p := x.tableRows.At(row), x.indexRows.At(row), x.plainRows.At(row)
		for col := 0; col < x.width; col += length {
			from := t + col*x.tableStep + int(indices[i+col*x.indexStep])*stride
			visit(table[from:][:length], plain[p+col*x.plainStep:][:length])
		}
	}
}

func gatherKernel(_ *simd.Kernels, s *plan.Step) kernel {
	x := newIndexing(s, s.In[0], s.In[1], s.Out[0])
	rows := gatherBySize[x.table.DType.Size()]
	return func(r *run) {
		if !x.check(r) {
			return
		}
		r.Ranges(x.indexRows.Size(), x.width, func(_ *pool.Worker, lo, hi int) { rows(x, r, lo, hi) })
	}
}

var gatherBySize = map[int]func(*indexing, *run, int, int){
	1: gatherRows[uint8], 2: gatherRows[uint16], 4: gatherRows[uint32], 8: gatherRows[uint64],
}

func gatherRows[T any](x *indexing, r *run, lo, hi int) {
	walk(x, r, lo, hi, func(table, plain []T) { copy(plain, table) })
}

func scatterAddKernel(k *simd.Kernels, s *plan.Step) kernel {
	x := newIndexing(s, s.Out[0], s.In[0], s.In[1])
	switch x.table.DType {
	case dtype.Float32:
		return scatterAdd(x, func(table, plain []float32) {
			if len(table) == 1 {
				table[0] += plain[0]
			} else {
				k.Add(table, table, plain)
			}
		})
	case dtype.Float64:
		return scatterAdd(x, addInto[float64])
	}
	return scatterAdd(x, addInto[int64])
}

func addInto[T lane](dst, x []T) { arithmetic(graph.Add, dst, dst, x) }

// scatterAdd keeps to one thread, so repeated indices add up in one order.
func scatterAdd[T lane](x *indexing, add func(table, plain []T)) kernel {
	return func(r *run) {
		if !x.check(r) {
			return
		}
		walk(x, r, 0, x.indexRows.Size(), add)
	}
}
