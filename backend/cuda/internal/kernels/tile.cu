// What attention and convolution multiply: tiles of 64 rows and WIDTH columns of Element in shared
// memory, and results in registers. Four warps, a group, share a product, and each
// owns 16 of its rows. tile_float.cu or tile_half.cu follows, with the products.

constexpr int TILE = 64, GROUP = 128;
constexpr int CHUNK = 16 / sizeof(Element);  // the elements of one access, if all operands are ALIGNED for that
// With WHOLE, all heads are WIDTH wide.

// Heads is [batch, heads, rows, width] with contiguous rows.
template <class T> struct Heads {
  T* data;
  i64 batch_stride, head_stride, row_stride, heads, rows, width;

  __device__ T* of(int head) const { return data + head / (int)heads * batch_stride + head % (int)heads * head_stride; }
};

// A warp's 16×N result is spread as tensor cores have it: in each 8 columns, a
// thread holds two neighbours in each of two rows.
template <int N> struct Part {
  float at[N / 8][4];
};

#define EACH_HELD(N, n, e) EACH_OF((N) / 8, n) EACH_OF(4, e)
DEVICE int row_of(int e) { return threadIdx.x % GROUP / 32 * 16 + LANE / 4 + e / 2 * 8; }
DEVICE int column_of(int n, int e) { return n * 8 + LANE % 4 * 2 + e % 2; }

// The four threads that hold a row combine their values.
#define ACROSS_ROW(combine, x) \
  UNROLLED for (int distance = 1; distance < 4; distance *= 2) x = combine(x, __shfl_xor_sync(0xffffffffu, x, distance))

// Writes a group's result, each row times its factor, from a row and a column on.
template <class T, int N> DEVICE void store_part(const Heads<T>& to, int head, int first_row, int first_column, const Part<N>& part, const float (&factors)[2]) {
  EACH_OF(2, half) if (int row = first_row + row_of(2 * half); row < to.rows) {
    T* start = to.of(head) + row * to.row_stride + first_column + column_of(0, 0);
    int left = WHOLE ? N : (int)to.width - first_column - column_of(0, 0);
    EACH_OF(N / 8, n) {
      Vector<float, 2> pair = {{part.at[n][2 * half] * factors[half], part.at[n][2 * half + 1] * factors[half]}};
      if (ALIGNED && 8 * n < left) store(start + 8 * n, pair);
      EACH_OF(2, j) if (!ALIGNED && 8 * n + j < left) start[8 * n + j] = As<T>::of(pair.at[j]);
    }
  }
}
