package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

func float64Matmul(s *plan.Step) kernel {
	out, row := s.Out[0], len(s.Out[0].Shape)-2
	batches := out.Leading(row).Size()
	return func(r *run) {
		matrix := func(o operand, i int) gemm.Matrix64 {
			return gemm.Matrix64{
				Data: elements[float64](r, o), Offset: o.Leading(row).At(i),
				Rows: o.Shape[row], Cols: o.Shape[row+1], RowStride: o.Strides[row], ColStride: o.Strides[row+1],
			}
		}
		startFromAddend[float64](r, s)
		r.eachProduct(batches, out.Size()/batches*s.In[0].Shape[row+1], func(w *pool.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				gemm.Multiply64(r.simd, w, matrix(out, i), matrix(s.In[0], i), matrix(s.In[1], i), len(s.In) > 2)
			}
		})
	}
}

// startFromAddend copies a matmul's addend, if it has one, to its result.
func startFromAddend[T lane](r *run, s *plan.Step) {
	if len(s.In) == 2 {
		return
	}
	addend, col, result := s.In[2], len(s.In[2].Shape)-1, dense[T](r, s.Out[0])
	cols := addend.Shape[col]
	r.Ranges(addend.Leading(col).Size(), cols, func(_ *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			strided(result[i*cols:][:cols], elements[T](r, addend), addend.Leading(col).At(i), addend.Strides[col])
		}
	})
}

// integerMatmul has no tuned path. It copies blocks of the right operand so that
// the inner loop is a dot product of contiguous runs.
func integerMatmul(s *plan.Step) kernel {
	const width = 32
	a, b, out := s.In[0], s.In[1], s.Out[0]
	row, col := len(out.Shape)-2, len(out.Shape)-1
	rows, cols, depth := out.Shape[row], out.Shape[col], a.Shape[col]
	strips := pool.Ceil(cols, width)
	return func(r *run) {
		left, right, result := elements[int64](r, a), elements[int64](r, b), dense[int64](r, out)
		startFromAddend[int64](r, s)
		r.Ranges(out.Leading(row).Size()*strips, rows*depth*min(cols, width), func(w *pool.Worker, lo, hi int) {
			scratch := pool.Scratch[int64](w, pool.Right, (width+1)*depth)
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
					if len(s.In) == 2 {
						clear(dst)
					}
					for j := range dst {
						dst[j] += dot(line, columns[j*depth:][:depth])
					}
				}
			}
		})
	}
}

func dot(x, y []int64) (sum int64) {
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}
