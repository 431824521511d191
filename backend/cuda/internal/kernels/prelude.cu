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
#define DEVICE static __device__ __forceinline__
#define EACH(i, count) for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (i64)gridDim.x * blockDim.x)
#define EACH_BY_WARP(i, count) \
  for (i64 i = (i64)blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32; i < (count); i += (i64)gridDim.x * (blockDim.x / 32))
#define LANE ((int)threadIdx.x % 32)
#define NEGATIVE_INF __uint_as_float(0xff800000u)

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

// The warp adds the product of a 16×16 and a 16×8 bfloat16 matrix to a 16×8 one.
DEVICE void tensor_core(float c[4], const u32 a[4], const u32 b[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

extern __shared__ __align__(16) char dynamic_shared[];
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

// A View is a strided operand. Its layout is the rank, then the size and stride
// of each axis, innermost first.
template <class T> struct View {
  T* data;
  const i64* layout;

  // The element that is i-th in row-major order.
  __device__ T& operator[](i64 i) const {
    i64 place = 0;
    const i64* axis = layout + 1;
    for (i64 outer = layout[0] - 1; outer > 0; outer--, axis += 2) {
      i64 rest = (i | axis[0]) >> 32 ? i / axis[0] : (u32)i / (u32)axis[0];  // 32-bit division is much faster
      place += (i - rest * axis[0]) * axis[1];
      i = rest;
    }
    return data[place + i * axis[1]];
  }
};

// A Uniform is an operand whose elements are all one.
template <class T> struct Uniform {
  T* data;
  __device__ T& operator[](i64) const { return *data; }
};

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
  for (int distance = 16; distance > 0; distance /= 2) x = combine(x, __shfl_xor_sync(0xffffffffu, x, distance))

// SplitMix64, as in package random.
DEVICE u64 random_bits(u64 key, i64 index) {
  u64 z = key + ((u64)index + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

DEVICE float random_float(u64 key, i64 index) { return (float)(u32)(random_bits(key, index) >> 40) * 0x1p-24f; }
