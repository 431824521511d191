// Tiles of float32, multiplied without tensor cores. Copies and products are done when they return.

constexpr int PADDING = 8;  // keeps a warp's rows in different banks

struct Tile {
  static constexpr int STRIDE = WIDTH + PADDING;  // from a row to the next
  float rows[TILE][STRIDE];
  __device__ float* at(int row, int column) { return &rows[row][column]; }
  __device__ float one(int row, int column) const { return rows[row][column]; }
  __device__ Vector<float, 4> four(int row, int column) const { return load<4>(&rows[row][column]); }
};

DEVICE void start_copy(void* to, const void* from, bool present) { *(uint4*)to = present ? *(const uint4*)from : uint4{}; }
DEVICE void commit_copies() {}
template <int PENDING> DEVICE void await_copies() {}
template <int PENDING, int N> DEVICE void await_product(Part<N>&) {}

// c = a·bᵀ
template <class A, class B> DEVICE void start_dots(Part<TILE>& c, const A& a, const B& b) {
  c = {};
#pragma unroll 1
  for (int k = 0; k < DEPTH; k += 4) EACH_HELD(TILE, n, e) {
    auto left = a.four(row_of(e), k), right = b.four(column_of(n, e), k);
    EACH_OF(4, j) c.at[n][e] = fmaf(left.at[j], right.at[j], c.at[n][e]);
  }
}

// c += a·b, for N columns of b. a passes through shared memory, to give every thread whole rows.
template <int N, class B> DEVICE void start_mixing(Part<N>& c, const Part<TILE>& a, const B& b, int first_column) {
  __shared__ float square[TILE][TILE + PADDING];
  __syncwarp();
  EACH_HELD(TILE, n, e) square[row_of(e)][column_of(n, e)] = a.at[n][e];
  __syncwarp();
#pragma unroll 1
  for (int k = 0; k < TILE; k++) EACH_HELD(N, n, e) c.at[n][e] = fmaf(square[row_of(e)][k], b.one(k, first_column + column_of(n, e)), c.at[n][e]);
}
