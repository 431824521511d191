package nvidia

import (
	"fmt"
	"unsafe"
)

// cuBLASLt constants.
const (
	Float32  = 0  // CUDA_R_32F
	Float64  = 1  // CUDA_R_64F
	Float16  = 2  // CUDA_R_16F
	BFloat16 = 14 // CUDA_R_16BF

	Compute32   = 68 // CUBLAS_COMPUTE_32F
	ComputeTF32 = 77 // CUBLAS_COMPUTE_32F_FAST_TF32
	Compute64   = 70 // CUBLAS_COMPUTE_64F

	Transposed        = 1   // CUBLAS_OP_T
	ReduceInWorkspace = 2   // CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
	EpilogueBias      = 4   // CUBLASLT_EPILOGUE_BIAS
	EpilogueGELU      = 32  // CUBLASLT_EPILOGUE_GELU
	EpilogueGELUAux   = 160 // CUBLASLT_EPILOGUE_GELU_AUX

	DescTransposeA = 3  // CUBLASLT_MATMUL_DESC_TRANSA
	DescTransposeB = 4  // CUBLASLT_MATMUL_DESC_TRANSB
	DescEpilogue   = 7  // CUBLASLT_MATMUL_DESC_EPILOGUE
	DescBias       = 8  // CUBLASLT_MATMUL_DESC_BIAS_POINTER
	DescAux        = 11 // CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER
	DescAuxLeading = 12 // CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD

	LayoutBatchCount  = 5 // CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
	LayoutBatchStride = 6 // CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET

	PreferWorkspace  = 1 // CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES
	PreferReductions = 3 // CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK
	PreferAlignmentA = 5 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES
	PreferAlignmentB = 6 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES
	PreferAlignmentC = 7 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES
	PreferAlignmentD = 8 // CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES
)

// A Heuristic is a cublasLtMatmulHeuristicResult_t.
type Heuristic struct {
	Algorithm [8]uint64 `c:"algo"`
	Workspace uint64    `c:"workspaceSize"`
	State     Result    `c:"state"`
	Waves     float32   `c:"wavesCount"`
	Reserved  [4]int32  `c:"reserved"`
}

// BLAS is cuBLASLt. Its matrices are column-major.
type BLAS struct {
	Create      func(handle *Handle) Result `c:"cublasLtCreate"`
	ErrorString func(result Result) string  `c:"cublasLtGetStatusString"`

	CreateDesc func(desc *Handle, compute, scale int32) Result                              `c:"cublasLtMatmulDescCreate"`
	SetDesc    func(desc Handle, attribute int32, value unsafe.Pointer, size uint64) Result `c:"cublasLtMatmulDescSetAttribute"`

	CreateLayout func(layout *Handle, dtype int32, rows, cols uint64, leading int64) Result     `c:"cublasLtMatrixLayoutCreate"`
	SetLayout    func(layout Handle, attribute int32, value unsafe.Pointer, size uint64) Result `c:"cublasLtMatrixLayoutSetAttribute"`

	CreatePreference  func(preference *Handle) Result                                                    `c:"cublasLtMatmulPreferenceCreate"`
	SetPreference     func(preference Handle, attribute int32, value unsafe.Pointer, size uint64) Result `c:"cublasLtMatmulPreferenceSetAttribute"`
	DestroyPreference func(preference Handle) Result                                                     `c:"cublasLtMatmulPreferenceDestroy"`

	FindAlgorithm func(handle, desc, a, b, c, d, preference Handle, wanted int32, results *Heuristic, found *int32) Result `c:"cublasLtMatmulAlgoGetHeuristic"`

	// Matmul computes D = alpha·A·B + beta·C. Device addresses are C pointers here.
	Matmul func(handle, desc Handle, alpha unsafe.Pointer, a, aLayout, b, bLayout Handle, beta unsafe.Pointer,
		c, cLayout, d, dLayout Handle, algorithm *[8]uint64, workspace Handle, workspaceBytes uint64, stream Handle) Result `c:"cublasLtMatmul"`
}

// Check returns the error for a result of cuBLASLt, or nil.
func (b *BLAS) Check(what string, result Result) error {
	if result == 0 {
		return nil
	}
	return fmt.Errorf("cublasLt: %s: %s (error %d)", what, b.ErrorString(result), result)
}

// Set passes an attribute to one of the Set functions. T must be its C type.
func Set[T int32 | uint32 | int64 | uint64](set func(Handle, int32, unsafe.Pointer, uint64) Result, target Handle, attribute int32, value T) Result {
	return set(target, attribute, unsafe.Pointer(&value), uint64(unsafe.Sizeof(value)))
}
