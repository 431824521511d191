package cuda

import (
	"cmp"
	"unsafe"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

// blasWorkspace is what NVIDIA recommends for Hopper.
const blasWorkspace = 32 << 20

var blasTypes = map[dtype.DType]int32{
	dtype.Float16: nvidia.Float16, dtype.BFloat16: nvidia.BFloat16, dtype.Float32: nvidia.Float32, dtype.Float64: nvidia.Float64,
}

// A multiplier is cuBLASLt, and the algorithms that it has chosen. It is used within use.
type multiplier struct {
	*nvidia.BLAS
	handle     nvidia.Handle
	workspace  *buffer
	algorithms map[kernels.Product]*algorithm // nil where there is none
}

// An algorithm is a product as cuBLASLt describes it, and its way to make that.
type algorithm struct {
	desc, a, b, d nvidia.Handle
	nvidia.Heuristic
}

func (d *device) startBLAS() (err error) {
	d.blas.algorithms = make(map[kernels.Product]*algorithm)
	d.blas.workspace, err = d.memory.alloc(blasWorkspace)
	return cmp.Or(err, d.blas.Check("starting", d.blas.Create(&d.blas.handle)))
}

// multiplies reports whether there is an algorithm for p.
func (d *device) multiplies(p kernels.Product) (ok bool) {
	_ = d.use(func() error { // a broken context shows when the plan runs
		if _, tried := d.blas.algorithms[p]; !tried {
			d.blas.algorithms[p] = d.chooseAlgorithm(p)
		}
		ok = d.blas.algorithms[p] != nil
		return nil
	})
	return ok
}

// chooseAlgorithm takes the first that cuBLASLt suggests, since timing them would choose
// differently from run to run. It may split a sum only if it adds the parts in a fixed order.
func (d *device) chooseAlgorithm(p kernels.Product) *algorithm {
	blas, alg := &d.blas, new(algorithm)
	var preference nvidia.Handle
	result := cmp.Or(d.describe(&alg.desc, p),
		blas.layOut(&alg.a, p.A, p.Batches), blas.layOut(&alg.b, p.B, p.Batches), blas.layOut(&alg.d, p.D, p.Batches), blas.CreatePreference(&preference))
	if result != 0 {
		return nil
	}
	defer blas.DestroyPreference(preference)
	var found int32
	result = cmp.Or(
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferWorkspace, uint64(blasWorkspace)),
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferReductions, uint32(nvidia.ReduceInWorkspace)),
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentA, uint32(p.A.Alignment)),
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentB, uint32(p.B.Alignment)),
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentC, uint32(p.D.Alignment)),
		nvidia.Set(blas.SetPreference, preference, nvidia.PreferAlignmentD, uint32(p.D.Alignment)),
		blas.FindAlgorithm(blas.handle, alg.desc, alg.a, alg.b, alg.d, alg.d, preference, 1, &alg.Heuristic, &found))
	if result != 0 || found == 0 {
		return nil
	}
	return alg
}

func (d *device) describe(desc *nvidia.Handle, p kernels.Product) nvidia.Result {
	blas, compute := &d.blas, int32(nvidia.Compute32)
	switch {
	case p.A.DType == dtype.Float64:
		compute = nvidia.Compute64
	case p.A.DType == dtype.Float32 && d.config.TF32:
		compute = nvidia.ComputeTF32
	}
	result := blas.CreateDesc(desc, compute, blasTypes[dtype.Accumulator(p.D.DType)])
	if result == 0 && p.A.Transposed {
		result = nvidia.Set(blas.SetDesc, *desc, nvidia.DescTransposeA, int32(nvidia.Transposed))
	}
	if result == 0 && p.B.Transposed {
		result = nvidia.Set(blas.SetDesc, *desc, nvidia.DescTransposeB, int32(nvidia.Transposed))
	}
	// The choice of an algorithm goes by how the epilogue's addresses are aligned.
	epilogue, address := uint32(0), uint64(blas.workspace.address+kernels.Alignment)
	if result == 0 && p.Bias {
		epilogue, result = nvidia.EpilogueBias, nvidia.Set(blas.SetDesc, *desc, nvidia.DescBias, address)
	}
	if result == 0 && p.KeepsInput {
		epilogue |= nvidia.EpilogueGELUAux
		result = cmp.Or(nvidia.Set(blas.SetDesc, *desc, nvidia.DescAux, address), nvidia.Set(blas.SetDesc, *desc, nvidia.DescAuxLeading, int64(p.D.Leading)))
	}
	if p.GELU {
		epilogue |= nvidia.EpilogueGELU
	}
	if result == 0 && epilogue != 0 {
		result = nvidia.Set(blas.SetDesc, *desc, nvidia.DescEpilogue, epilogue)
	}
	return result
}

func (blas *multiplier) layOut(handle *nvidia.Handle, m kernels.Matrix, batches int) nvidia.Result {
	result := blas.CreateLayout(handle, blasTypes[m.DType], uint64(m.Rows), uint64(m.Cols), int64(m.Leading))
	if result != 0 || batches == 1 {
		return result
	}
	return cmp.Or(nvidia.Set(blas.SetLayout, *handle, nvidia.LayoutBatchCount, int32(batches)),
		nvidia.Set(blas.SetLayout, *handle, nvidia.LayoutBatchStride, int64(m.BatchStride)))
}

// multiply launches a product on the addresses of its operands.
func (d *device) multiply(p kernels.Product, at []uint64) error {
	blas, alg, beta := &d.blas, d.blas.algorithms[p], 0.0
	a, b, c, out, bias := nvidia.Handle(at[0]), nvidia.Handle(at[1]), nvidia.Handle(at[2]), nvidia.Handle(at[3]), at[4]
	if p.Addend {
		beta = 1
	}
	if p.Bias {
		if err := blas.Check("matmul", nvidia.Set(blas.SetDesc, alg.desc, nvidia.DescBias, bias)); err != nil {
			return err
		}
	}
	if p.KeepsInput {
		if err := blas.Check("matmul", nvidia.Set(blas.SetDesc, alg.desc, nvidia.DescAux, at[5])); err != nil {
			return err
		}
	}
	scale := dtype.Accumulator(p.D.DType)
	scales := [2]dtype.Scalar{dtype.FromFloat(scale, 1), dtype.FromFloat(scale, beta)}
	return blas.Check("matmul", blas.Matmul(blas.handle, alg.desc, unsafe.Pointer(&scales[0]), a, alg.a, b, alg.b,
		unsafe.Pointer(&scales[1]), c, alg.d, out, alg.d, &alg.Algorithm, nvidia.Handle(blas.workspace.address), blasWorkspace, d.stream))
}
