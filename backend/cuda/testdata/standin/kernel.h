// CUDA's language, as far as our kernels use it, for a C++ compiler.

#include "block.h"

static Block* standin_block;

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __clz __builtin_clz
#define threadIdx (standin_block->thread)
#define blockIdx (standin_block->block)
#define blockDim (standin_block->threads)
#define gridDim (standin_block->blocks)
#define dynamic_shared (standin_block->shared)
#define __syncthreads standin_block->sync_block
#define __syncwarp standin_block->sync_warp
#define from_half standin_block->from_half
#define to_half standin_block->to_half

#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
UNARY(exp2) UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf) UNARY(floor) UNARY(rint)
extern "C" double pow(double, double);
extern "C" float powf(float, float), fmaxf(float, float), fmaf(float, float, float);

#define fast_exp2 exp2f
#define fast_tanh tanhf
#define fast_reciprocal(x) (1 / (x))

// Kernels are built to trap on an access that is not aligned to its type.
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

static inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

static inline unsigned long long atomicCAS(unsigned long long* place, unsigned long long expected, unsigned long long value) {
  unsigned long long old = *place;
  if (old == expected) *place = value;
  return old;
}

static inline int __syncthreads_or(int predicate) {
  static int any;
  __syncthreads();  // the last call's readers are done
  any = 0;
  __syncthreads();
  any |= predicate != 0;
  __syncthreads();
  return any;
}

template <class T> static T __shfl_sync(unsigned, T x, int lane) {
  __builtin_memcpy(standin_block->exchange[threadIdx.x], &x, sizeof x);
  __syncwarp();
  __builtin_memcpy(&x, standin_block->exchange[threadIdx.x / 32 * 32 + lane], sizeof x);
  __syncwarp();
  return x;
}

template <class T> static T __shfl_xor_sync(unsigned all, T x, int distance) { return __shfl_sync(all, x, threadIdx.x % 32 ^ distance); }

// cp.async, at its slowest: the bytes are NaN until the thread waits for them.
namespace asynchronous {

struct Copy {
  uint4* to;
  const uint4* from;
  int commit;
};

static struct {
  Copy copies[128];
  int count, commits;
} queues[256];

static inline void start(void* to, const void* from, bool present) {
  auto& q = queues[threadIdx.x];
  if (q.count == 128) __builtin_trap();
  *(uint4*)to = {~0u, ~0u, ~0u, ~0u};
  q.copies[q.count++] = {(uint4*)to, present ? (const uint4*)from : nullptr, q.commits};
}

static inline void commit() { queues[threadIdx.x].commits++; }

static inline void await(int pending) {
  auto& q = queues[threadIdx.x];
  int left = 0;
  for (int i = 0; i < q.count; i++)
    if (Copy c = q.copies[i]; c.commit >= q.commits - pending) q.copies[left++] = c;
    else *c.to = c.from ? *c.from : uint4{};
  q.count = left;
}

}  // namespace asynchronous

// ldmatrix.x4: lanes 8m to 8m+7 give the rows of matrix m, and a lane gets two neighbours of each.
template <bool TRANSPOSED> static void load_matrices(unsigned x[4], const void* row) {
  auto lanes = standin_block->exchange + threadIdx.x / 32 * 32;
  int lane = threadIdx.x % 32;
  uint4 elements = *(const uint4*)row;
  __builtin_memcpy(lanes[lane], &elements, 16);
  __syncwarp();
  for (int m = 0; m < 4; m++) {
    auto at = [&](int i, int j) -> unsigned { return ((unsigned short*)lanes[8 * m + (TRANSPOSED ? j : i)])[TRANSPOSED ? i : j]; };
    x[m] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
  }
  __syncwarp();
}

// mma.m16n8k16, with the fragments that the PTX manual gives each lane.
static inline void tensor_core(float c[4], const unsigned a[4], const unsigned b[2]) {
  auto lanes = standin_block->exchange + threadIdx.x / 32 * 32;
  int lane = threadIdx.x % 32;
  __builtin_memcpy(lanes[lane], a, 16);
  __builtin_memcpy(lanes[lane] + 4, b, 8);
  __syncwarp();
  auto half = [](unsigned pair, int k) { return __uint_as_float(k % 2 ? pair & 0xffff0000u : pair << 16); };
  for (int i = 0; i < 4; i++) {
    int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + (i + standin_block->wrong_tensor_cores) % 2;
    for (int k = 0; k < 16; k++)
      c[i] += half(lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2], k) * half(lanes[column * 4 + k % 8 / 2][4 + k / 8], k);
  }
  __syncwarp();
}

template <class T> static T take(const char*& params) {
  static_assert(sizeof(T) % 8 == 0, "parameters are passed as 8-byte words");
  params += sizeof(T);
  return *(const T*)(params - sizeof(T));
}

template <class... Params> static long enter(void (*kernel)(Params...), Block* block, const char* params) {
  struct Call {  // braces evaluate in order
    Call(void (*kernel)(Params...), Params... params) { kernel(params...); }
  };
  standin_block = block;
  if (params) Call{kernel, take<Params>(params)...};
  return (sizeof(Params) + ...);
}
