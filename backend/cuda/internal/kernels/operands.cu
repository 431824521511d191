// How kernels reach memory: by vectors of up to 16 bytes, and through strides.

template <class T, int N> struct Vector { T at[N]; };
#define EACH_OF(N, j) UNROLLED for (int j = 0; j < (N); j++)

template <int BYTES> struct Word { typedef uint4 type; };
template <> struct Word<8> { typedef uint2 type; };
template <> struct Word<4> { typedef u32 type; };
template <> struct Word<2> { typedef unsigned short type; };
template <> struct Word<1> { typedef u8 type; };

// Words are a vector as the widest accesses move it. Its address must be a multiple of their size.
template <class T, int N> union Words {
  typedef typename Word<N * sizeof(T)>::type W;
  static constexpr int COUNT = N * sizeof(T) / sizeof(W);
  W words[COUNT];
  Vector<T, N> vector;
};

template <int N, class T> DEVICE Vector<T, N> load(const T* from) {
  Words<T, N> x;
  EACH_OF(x.COUNT, j) x.words[j] = ((const typename Words<T, N>::W*)from)[j];
  return x.vector;
}

template <class T, int N, class X> DEVICE void convert(Words<T, N>& to, const Vector<X, N>& x) { EACH_OF(N, j) to.vector.at[j] = As<T>::of(x.at[j]); }

template <int N> DEVICE void convert(Words<bf16, N>& to, const Vector<float, N>& x) {
  if (N == 1) to.vector.at[0] = As<bf16>::of(x.at[0]);
  EACH_OF(N / 2, j) ((u32*)to.words)[j] = round_pair(x.at[2 * j], x.at[2 * j + 1]);
}

template <class W> DEVICE void store_word(W* to, W x) { *to = x; }
#ifdef __CUDACC_RTC__  // left to itself, the compiler splits some of these
DEVICE void store_word(uint2* to, uint2 x) { asm volatile("st.global.v2.b32 [%0], {%1,%2};" ::"l"(to), "r"(x.x), "r"(x.y) : "memory"); }
DEVICE void store_word(uint4* to, uint4 x) {
  asm volatile("st.global.v4.b32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w) : "memory");
}
#endif

// Rounds a vector to type T, and writes it to global memory.
template <class T, int N, class X> DEVICE void store(T* to, const Vector<X, N>& x) {
  Words<T, N> converted;
  convert(converted, x);
  EACH_OF(converted.COUNT, j) store_word((typename Words<T, N>::W*)to + j, converted.words[j]);
}

template <int N, class T> DEVICE Vector<T, N> repeat(T x) {
  Vector<T, N> copies;
  EACH_OF(N, j) copies.at[j] = x;
  return copies;
}

// A View is a strided operand. Its layout is the rank, then the size and stride
// of each axis, innermost first.
template <class T> struct View {
  T* data;
  const i64* layout;

  // The element that is i-th in row-major order.
  __device__ T& operator[](i64 i) const {
    i64 place = 0;
    const i64* axis = layout + 1;
#pragma unroll 1
    for (i64 outer = layout[0] - 1; outer > 0; outer--, axis += 2) {
      i64 rest = (i | axis[0]) >> 32 ? i / axis[0] : (u32)i / (u32)axis[0];  // 32-bit division is much faster
      place += (i - rest * axis[0]) * axis[1];
      i = rest;
    }
    return data[place + i * axis[1]];
  }
};

// The operands of generated kernels take one of these forms, by where the N
// elements from index i lie. Only those with a View divide to find them.

template <class T, int N> struct Dense {
  T* data;
  __device__ Vector<T, N> get(i64 i) const { return load<N>(data + i); }
  template <class X> __device__ void set(i64 i, const Vector<X, N>& x) const { store(data + i, x); }
};

template <class T, int N> struct Uniform {
  T* data;
  __device__ Vector<T, N> get(i64) const { return repeat<N>(*data); }
};

template <class T, int N> struct Adjacent {
  View<T> view;
  __device__ Vector<T, N> get(i64 i) const { return load<N>(&view[i]); }
  template <class X> __device__ void set(i64 i, const Vector<X, N>& x) const { store(&view[i], x); }
};

template <class T, int N> struct Repeated {
  View<T> view;
  __device__ Vector<T, N> get(i64 i) const { return repeat<N>(view[i]); }
};

template <class T, int N> struct Scattered {
  View<T> view;
  __device__ Vector<T, N> get(i64 i) const {
    Vector<T, N> x;
    EACH_OF(N, j) x.at[j] = view[i + j];
    return x;
  }
  template <class X> __device__ void set(i64 i, const Vector<X, N>& x) const { EACH_OF(N, j) view[i + j] = As<T>::of(x.at[j]); }
};

// A Batch is the parameters of several jobs that share a launch, in the order of their blocks.
template <class Job, int JOBS> struct Batch {
  Job jobs[JOBS];

  __device__ Job of_block() const {
    int lo = 0, hi = JOBS;
    while (hi - lo > 1) {
      int middle = (lo + hi) / 2;
      if (jobs[middle].first_block <= blockIdx.x) lo = middle;
      else hi = middle;
    }
    return jobs[lo];
  }
};
