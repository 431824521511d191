// What every kernel starts with. It includes no header, so NVRTC needs none.
// Every parameter of a kernel is a multiple of 8 bytes, and launches are
// one-dimensional.

typedef unsigned char u8;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

#define KERNEL extern "C" __global__ void
#define KERNEL_OF(threads, blocks) KERNEL __launch_bounds__(threads, blocks)  // that many blocks fit a multiprocessor
#define UNROLLED _Pragma("unroll")
#define DEVICE static __device__ __forceinline__
#define EACH(i, count) for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (i64)gridDim.x * blockDim.x)
#define EACH_BY_WARP(i, count) \
  for (i64 i = (i64)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; i < (count); i += (i64)gridDim.x * (blockDim.x / 32))
#define LANE ((int)(threadIdx.x % 32))
#define NEGATIVE_INF __uint_as_float(0xff800000u)
constexpr float LOG2_E = 1.44269504f, LN_2 = 0.693147181f;

#ifdef __CUDACC_RTC__
DEVICE float from_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

DEVICE unsigned short to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

// The hardware's approximations, for results that are stored as bfloat16.
DEVICE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

DEVICE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

extern __shared__ __align__(1024) char dynamic_shared[];
#endif

// Half types are computed as float.
template <class T> DEVICE T widen(T x) { return x; }
DEVICE float widen(f16 x) { return from_half(x.bits); }
DEVICE float widen(bf16 x) { return __uint_as_float((u32)x.bits << 16); }

// As<T>::of is a cast, as in package tensor.
template <class T> struct As {
  template <class X> static __device__ T of(X x) { return (T)x; }
};
template <> struct As<u8> {
  template <class X> static __device__ u8 of(X x) { return (u8)(i64)x; }
};
template <> struct As<int> {
  template <class X> static __device__ int of(X x) { return (int)(i64)x; }
};
template <> struct As<f16> {
  static __device__ f16 of(float x) { return {to_half(x)}; }
};
template <> struct As<bf16> {
  static __device__ bf16 of(float x) {
    u32 bits = __float_as_uint(x);
    return {(unsigned short)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  }
};

// Rounds two floats to bfloat16, the first into the low half.
DEVICE u32 round_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return As<bf16>::of(low).bits | (u32)As<bf16>::of(high).bits << 16;
#endif
}

// e to the x, as accurately as a result of type T needs.
template <class T> DEVICE float exponential(float x) { return sizeof(T) == 2 ? fast_exp2(x * LOG2_E) : expf(x); }

// A Fault holds the first index that a run found out of range.
struct Fault {
  u64 step;  // counted from 1
  i64 index;
};

template <class T> DEVICE T add(T x, T y) { return x + y; }
template <class T> DEVICE T maximum(T x, T y) { return x != x || x > y ? x : y; }
template <class T> DEVICE T minimum(T x, T y) { return x != x || x < y ? x : y; }

// Negative powers truncate, as in PyTorch.
DEVICE i64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1, factor = base;
  for (exponent = exponent < 0 ? exponent & 1 : exponent; exponent > 0; exponent >>= 1, factor *= factor)
    if (exponent & 1) result *= factor;
  return result;
}

#define ACROSS_WARP(combine, x) \
  UNROLLED for (int distance = 16; distance > 0; distance /= 2) x = combine(x, __shfl_xor_sync(0xffffffffu, x, distance))

// Gives every thread of the block the combination of all their values, for each of N.
template <int N, class Combine> DEVICE void across_block(Combine combine, float (&x)[N]) {
  __shared__ float of_warp[32][N];
  UNROLLED for (int n = 0; n < N; n++) ACROSS_WARP(combine, x[n]);
  if (blockDim.x == 32) return;
  __syncthreads();  // the last call's readers are done
  UNROLLED for (int n = 0; n < N; n++) if (LANE == 0) of_warp[threadIdx.x / 32][n] = x[n];
  __syncthreads();
  UNROLLED for (int n = 0; n < N; n++) x[n] = of_warp[0][n];
  for (u32 warp = 1; warp < blockDim.x / 32; warp++)
    UNROLLED for (int n = 0; n < N; n++) x[n] = combine(x[n], of_warp[warp][n]);
}

// SplitMix64, as in package random.
DEVICE u64 random_bits(u64 key, i64 index) {
  u64 z = key + ((u64)index + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

DEVICE float random_float(u64 key, i64 index) { return (float)(u32)(random_bits(key, index) >> 40) * 0x1p-24f; }
