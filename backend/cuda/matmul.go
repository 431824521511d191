package cuda

import (
	"cmp"
	"math"
	"unsafe"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// blasWorkspace is what NVIDIA recommends for Hopper.
const blasWorkspace = 32 << 20

var blasTypes = map[dtype.DType]int32{
	dtype.Float16: nvidia.Float16, dtype.BFloat16: nvidia.BFloat16, dtype.Float32: nvidia.Float32, dtype.Float64: nvidia.Float64,
}

// A matrix is an operand as cuBLASLt takes it. That is column-major, so it sees
// our matrices transposed, and we ask it for Outᵀ = Rightᵀ·Leftᵀ.
type matrix struct {
	plan.Operand
	rows, cols, leading, batchStride int
	transposed                       bool
}

func asMatrix(o plan.Operand) (matrix, bool) {
	rank := len(o.Shape)
	rows, cols, rowStride, colStride := o.Shape[rank-2], o.Shape[rank-1], o.Strides[rank-2], o.Strides[rank-1]
	batches := o.Leading(rank - 2).Collapse()
	m := matrix{Operand: o, rows: cols, cols: rows, leading: rowStride, batchStride: batches.Strides[0]}
	if colStride != 1 && cols > 1 {
		m.rows, m.cols, m.leading, m.transposed, colStride = rows, cols, colStride, true, rowStride
	}
	if m.cols == 1 {
		m.leading = m.rows
	}
	if batches.Size() == 1 {
		m.batchStride = 0
	}
	return m, (colStride == 1 || m.rows == 1) && m.leading >= m.rows && len(batches.Shape) == 1 && m.batchStride >= 0
}

// matrixOf copies o only if its strides are beyond cuBLASLt.
func (b *builder) matrixOf(o plan.Operand) matrix {
	m, ok := asMatrix(o)
	if !ok {
		m, _ = asMatrix(b.denseCopy(o))
	}
	return m
}

func (b *builder) matmul(s *plan.Step) {
	left, right, out := s.In[0], s.In[1], s.Out[0]
	rank := len(out.Shape)
	rows, cols, depth, batches := out.Shape[rank-2], out.Shape[rank-1], left.Shape[rank-1], out.Leading(rank-2).Size()
	f := &function{source: kernels.Source("matmul.cu", kernels.Type("T", left.DType), kernels.Type("Out", out.DType)), name: "plain_matmul"}
	plain := b.eachLater(f, out.Size(), out, b.view(left), b.view(right), out.Size(), rows, cols, depth)
	add := func(*run) error { return nil }
	if len(s.In) > 2 {
		sum := plan.Program{Instrs: []plan.Instr{{Op: graph.Add, DType: out.DType, Args: []int{0, 1}}}, Results: []int{2}}
		add = b.elementwiseLater([]plan.Operand{out, s.In[2]}, s.Out, sum)
	}
	if !out.DType.IsFloat() || depth == 0 || max(rows, cols, depth, batches) > math.MaxInt32 {
		b.emit(plain)
		b.emit(add)
		return
	}

	p := product{a: b.matrixOf(right), b: b.matrixOf(left), d: b.matrixOf(out), batches: batches, workspace: b.scratch(dtype.Uint8, blasWorkspace)}
	fused := p
	switch addend := s.In[len(s.In)-1]; {
	case len(s.In) == 2:
	case addend.IsDense():
		fused.addend = &addend
	case addend.Leading(rank-1).IsUniform() && addend.Strides[rank-1] == 1:
		fused.bias = &addend
	}
	// What cuBLASLt has an algorithm for depends on the GPU and on alignment.
	b.emit(func(r *run) error {
		if fused.addend != nil || fused.bias != nil {
			if done, err := fused.try(r); done || err != nil {
				return err
			}
		}
		done, err := p.try(r)
		if !done && err == nil {
			err = plain(r)
		}
		return cmp.Or(err, add(r))
	})
}

// A product is D = A·B, plus a whole addend or a bias for each row of D.
type product struct {
	a, b, d      matrix
	addend, bias *plan.Operand
	batches      int
	workspace    plan.Operand
}

// try reports false if cuBLASLt has no algorithm. Descriptors are made afresh
// each time, since steps that repeat are replayed from graphs.
func (p *product) try(r *run) (bool, error) {
	blas := r.blas
	var desc, preference, aLayout, bLayout, dLayout nvidia.Handle
	defer func() {
		destroy := func(f func(nvidia.Handle) nvidia.Result, handles ...nvidia.Handle) {
			for _, h := range handles {
				if h != 0 {
					f(h)
				}
			}
		}
		destroy(blas.DestroyDesc, desc)
		destroy(blas.DestroyPreference, preference)
		destroy(blas.DestroyLayout, aLayout, bLayout, dLayout)
	}()
	a, b, d := r.address(p.a.Operand), r.address(p.b.Operand), r.address(p.d.Operand)
	c, beta := d, 0.0
	if p.addend != nil {
		c, beta = r.address(*p.addend), 1
	}
	result := cmp.Or(p.describe(r, &desc), p.layoutOf(blas, &aLayout, p.a), p.layoutOf(blas, &bLayout, p.b), p.layoutOf(blas, &dLayout, p.d),
		blas.CreatePreference(&preference))
	if result == 0 {
		result = cmp.Or(
			nvidia.Set(blas.SetPreference, preference, nvidia.PreferWorkspace, uint64(blasWorkspace)),
			nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentA, p.a.alignmentAt(a)),
			nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentB, p.b.alignmentAt(b)),
			nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentC, p.d.alignmentAt(c)),
			nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentD, p.d.alignmentAt(d)))
	}
	var best nvidia.Heuristic
	var found int32
	if result == 0 {
		result = blas.FindAlgorithm(r.blasHandle, desc, aLayout, bLayout, dLayout, dLayout, preference, 1, &best, &found)
	}
	if result == 0 && found > 0 {
		scales := [2]dtype.Scalar{dtype.FromFloat(p.d.DType, 1), dtype.FromFloat(p.d.DType, beta)}
		result = blas.Matmul(r.blasHandle, desc, unsafe.Pointer(&scales[0]), nvidia.Handle(a), aLayout, nvidia.Handle(b), bLayout,
			unsafe.Pointer(&scales[1]), nvidia.Handle(c), dLayout, nvidia.Handle(d), dLayout,
			&best.Algorithm, nvidia.Handle(r.address(p.workspace)), blasWorkspace, r.stream)
	}
	if result == nvidia.NotSupported {
		return false, nil
	}
	return found > 0, blas.Check("matmul", result)
}

// alignmentAt returns the power of two that every batch of m starts at a multiple of.
func (m matrix) alignmentAt(address nvidia.Address) uint32 {
	all := uint32(address) | uint32(m.batchStride*m.DType.Size()) | alignment
	return all & -all
}

func (p *product) describe(r *run, desc *nvidia.Handle) nvidia.Result {
	blas, compute := r.blas, map[dtype.DType]int32{dtype.Float32: nvidia.Compute32, dtype.Float64: nvidia.Compute64}
	result := blas.CreateDesc(desc, compute[p.d.DType], blasTypes[p.d.DType])
	if result == 0 && p.a.transposed {
		result = nvidia.Set(blas.SetDesc, *desc, nvidia.DescTransposeA, int32(nvidia.Transposed))
	}
	if result == 0 && p.b.transposed {
		result = nvidia.Set(blas.SetDesc, *desc, nvidia.DescTransposeB, int32(nvidia.Transposed))
	}
	if result == 0 && p.bias != nil {
		result = cmp.Or(nvidia.Set(blas.SetDesc, *desc, nvidia.DescEpilogue, uint32(nvidia.EpilogueBias)),
			nvidia.Set(blas.SetDesc, *desc, nvidia.DescBias, uint64(r.address(*p.bias))))
	}
	return result
}

func (p *product) layoutOf(blas *nvidia.BLAS, handle *nvidia.Handle, m matrix) nvidia.Result {
	result := blas.CreateLayout(handle, blasTypes[m.DType], uint64(m.rows), uint64(m.cols), int64(m.leading))
	if result != 0 || p.batches == 1 {
		return result
	}
	return cmp.Or(nvidia.Set(blas.SetLayout, *handle, nvidia.LayoutBatchCount, int32(p.batches)),
		nvidia.Set(blas.SetLayout, *handle, nvidia.LayoutBatchStride, int64(m.batchStride)))
}
