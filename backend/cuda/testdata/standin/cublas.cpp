// cuBLASLt: column-major products by the rules of its header, in plain loops.

#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "standin.h"

namespace {

// Every descriptor is a set of attributes, each of the size that the header gives it.
struct Attributes {
  std::map<int, std::string> values;

  template <class T> T get(int attribute, T otherwise) const {
    auto found = values.find(attribute);
    if (found == values.end()) return otherwise;
    REQUIRE(found->second.size() == sizeof(T));
    return *(const T*)found->second.data();
  }
};

struct Desc : Attributes {
  cublasComputeType_t compute;
  cudaDataType scale;
};

struct Layout : Attributes {
  cudaDataType type;
  int64_t rows, cols, leading;

  size_t element() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  int batches() const { return get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1); }
  int64_t batch_stride() const { return get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 0); }
  int64_t place(int batch, int64_t row, int64_t col) const { return batch * batch_stride() + col * leading + row; }
};

double read(cudaDataType type, const void* data, int64_t i) {
  switch (type) {
    case CUDA_R_64F: return ((const double*)data)[i];
    case CUDA_R_32F: return ((const float*)data)[i];
    case CUDA_R_16F: return ((const _Float16*)data)[i];
    default: REQUIRE(type == CUDA_R_16BF); return __builtin_bit_cast(float, (unsigned)((const unsigned short*)data)[i] << 16);
  }
}

// Rounds to the nearest number whose significand has that many bits.
float keep_bits(float x, int bits) {
  unsigned all = __builtin_bit_cast(unsigned, x), unit = 1 << (24 - bits);
  return x != x ? x : __builtin_bit_cast(float, (all + unit / 2 - !(all & unit)) & -unit);
}

void write(cudaDataType type, void* data, int64_t i, double x) {
  if (type == CUDA_R_64F) ((double*)data)[i] = x;
  else if (type == CUDA_R_16BF) ((unsigned short*)data)[i] = __builtin_bit_cast(unsigned, keep_bits(x, 8)) >> 16;
  else ((float*)data)[i] = x;
}

// One batch of a matrix or its transpose, row by row.
std::vector<double> rows_of(const Layout& l, const void* data, int batch, bool transposed) {
  std::vector<double> values(l.rows * l.cols);
  int64_t start = l.place(batch, 0, 0);
  for (int64_t row = 0; row < l.rows; row++)
    for (int64_t col = 0; col < l.cols; col++) values[transposed ? col * l.rows + row : row * l.cols + col] = read(l.type, data, start + col * l.leading + row);
  return values;
}

cublasStatus_t set(void* target, int attribute, const void* value, size_t size) {
  ((Attributes*)target)->values[attribute].assign((const char*)value, size);
  return CUBLAS_STATUS_SUCCESS;
}

constexpr cublasStatus_t OK = CUBLAS_STATUS_SUCCESS;

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return check_context(), *handle = (cublasLtHandle_t)1, OK; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in failed"; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* desc, cublasComputeType_t compute, cudaDataType_t scale) {
  return *desc = (cublasLtMatmulDesc_t) new Desc{{}, compute, scale}, OK;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows, uint64_t cols, int64_t leading) {
  REQUIRE(rows > 0 && cols > 0 && leading >= (int64_t)rows);
  return *layout = (cublasLtMatrixLayout_t) new Layout{{}, type, (int64_t)rows, (int64_t)cols, leading}, OK;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* p) { return *p = (cublasLtMatmulPreference_t) new Attributes, OK; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t p) { return delete (Attributes*)p, OK; }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t d, cublasLtMatmulDescAttributes_t a, const void* v, size_t n) { return set(d, a, v, n); }
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t l, cublasLtMatrixLayoutAttribute_t a, const void* v, size_t n) { return set(l, a, v, n); }
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t p, cublasLtMatmulPreferenceAttributes_t a, const void* v, size_t n) {
  return set(p, a, v, n);
}

// The algorithm is the alignments that it was promised. To exercise the ways
// round, there is none for a float64 bias, or for float16.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t desc, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t* results, int* found) {
  auto& promises = *(Attributes*)preference;
  cudaDataType type = ((Layout*)a)->type;
  if (type == CUDA_R_64F && ((Desc*)desc)->get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, 0)) return CUBLAS_STATUS_NOT_SUPPORTED;
  REQUIRE(promises.get<uint32_t>(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, ~0u) == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);  // so that runs repeat
  *found = type != CUDA_R_16F;
  for (int i = 0; i < 4; i++) results->algo.data[i] = promises.get<uint32_t>(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 256);
  results->algo.data[4] = promises.get<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 0);
  return OK;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t desc_, const void* alpha_, const void* A, cublasLtMatrixLayout_t a_, const void* B,
                              cublasLtMatrixLayout_t b_, const void* beta_, const void* C, cublasLtMatrixLayout_t c_, void* D, cublasLtMatrixLayout_t d_,
                              const cublasLtMatmulAlgo_t* algo, void* workspace, size_t workspace_bytes, cudaStream_t) {
  Desc desc = *(Desc*)desc_;
  Layout a = *(Layout*)a_, b = *(Layout*)b_, c = *(Layout*)c_, d = *(Layout*)d_;
  bool wide = a.type == CUDA_R_64F;
  REQUIRE(a.type == b.type && c.type == d.type && desc.scale == (wide ? CUDA_R_64F : CUDA_R_32F) && (d.type == desc.scale || d.type == a.type));
  bool tf32 = a.type == CUDA_R_32F && desc.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  REQUIRE(tf32 || desc.compute == (wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F));
  REQUIRE(d.batches() <= 65535);
  bool ta = desc.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_N) == CUBLAS_OP_T;
  bool tb = desc.get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_N) == CUBLAS_OP_T;
  int64_t depth = ta ? a.rows : a.cols;
  REQUIRE(d.rows == (ta ? a.cols : a.rows) && d.cols == (tb ? b.rows : b.cols) && depth == (tb ? b.cols : b.rows));
  const void* bias = nullptr;
  uint32_t epilogue = desc.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
  bool keeps = epilogue == CUBLASLT_EPILOGUE_GELU_AUX || epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  bool gelu = keeps || epilogue == CUBLASLT_EPILOGUE_GELU || epilogue == CUBLASLT_EPILOGUE_GELU_BIAS;
  REQUIRE(gelu || epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS);
  if (epilogue & CUBLASLT_EPILOGUE_BIAS) bias = desc.get<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, nullptr);
  void* aux = desc.get<void*>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, nullptr);
  int64_t aux_leading = desc.get<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 0);
  REQUIRE(!keeps || (aux && (size_t)aux % 16 == 0 && aux_leading % 8 == 0 && aux_leading >= d.rows && d.batches() == 1));
  double alpha = read(desc.scale, alpha_, 0), beta = read(desc.scale, beta_, 0);
  const void* data[] = {A, B, C, D};
  for (int i = 0; i < 4; i++) REQUIRE((size_t)data[i] % algo->data[i] == 0);
  REQUIRE((size_t)workspace % 256 == 0 && workspace_bytes >= algo->data[4] && (size_t)bias % 16 == 0);

  enqueue([=] {
    const Layout* layouts[] = {&a, &b, &c, &d};
    for (int i = 0; i < 4; i++) {
      const Layout& l = *layouts[i];
      REQUIRE(l.batches() == d.batches() && l.batch_stride() >= 0);
      check_range(data[i], (l.place(l.batches() - 1, l.rows - 1, l.cols - 1) + 1) * l.element());
    }
    check_range(workspace, workspace_bytes);
    if (bias) check_range(bias, d.rows * d.element());
    if (keeps) check_range(aux, ((d.cols - 1) * aux_leading + d.rows) * d.element());
    memset(workspace, 0xff, 4096);
    for (int batch = 0; batch < d.batches(); batch++) {
      auto left = rows_of(a, A, batch, ta), right = rows_of(b, B, batch, !tb);
      for (auto* side : {&left, &right})
        for (double& x : *side) x = tf32 ? keep_bits(x, 11) : x;
      for (int64_t row = 0; row < d.rows; row++)
        for (int64_t col = 0; col < d.cols; col++) {
          double sum = 0;
          for (int64_t k = 0; k < depth; k++) sum += left[row * depth + k] * right[col * depth + k];
          sum = alpha * sum + (beta ? beta * read(c.type, C, c.place(batch, row, col)) : 0) + (bias ? read(d.type, bias, row) : 0);
          if (keeps) write(d.type, aux, col * aux_leading + row, sum);
          if (gelu) sum = sum / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (sum + 0.044715 * sum * sum * sum)));
          write(d.type, D, d.place(batch, row, col), sum);
        }
    }
  });
  return OK;
}
