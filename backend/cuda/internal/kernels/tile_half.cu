// Tiles of bfloat16, multiplied on tensor cores: by each warp, or with WARP_GROUPS by Hopper's
// instructions, which read shared memory themselves and run while the threads go on.

// A tile is panels of 64 columns. The chunks of each row are permuted by the row's number,
// so that a column's chunks lie in different banks. Hopper calls this the 128-byte swizzle.
struct Tile {
  static constexpr int STRIDE = 64;  // from a row to the next, in steps of 8 rows
  bf16 panels[WIDTH / 64][TILE][64];
  __device__ bf16* at(u32 row, u32 column) { return &panels[column / 64][row][column % 64 ^ row % 8 * 8]; }
};

#ifdef __CUDACC_RTC__
DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Copies 16 bytes to shared memory in the background, or zeros if they are not present.
DEVICE void start_copy(void* to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(present ? 16 : 0) : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for the thread's copies, but for the last PENDING commits.
template <int PENDING> DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#if WARP_GROUPS
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// The warp loads four 8×8 matrices. Each lane gives the address of one row.
template <bool TRANSPOSED> DEVICE void load_matrices(u32 x[4], const bf16* row) {
  if (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared_address(row)));
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(shared_address(row)));
}

// The warp adds the product of a 16×16 and a 16×8 matrix to a 16×8 one.
DEVICE void tensor_core(float c[4], const u32 a[4], const u32 b[2]) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#else  // the stand-in's
#define start_copy asynchronous::start
#define commit_copies asynchronous::commit
template <int PENDING> DEVICE void await_copies() { asynchronous::await(PENDING); }
#endif

// A result becomes the left operand of the next product without leaving its thread.
DEVICE void round_part(u32 (&left)[TILE / 16][4], const Part<TILE>& a) {
  EACH_OF(TILE / 8, n) EACH_OF(2, half) left[n / 2][n % 2 * 2 + half] = round_pair(a.at[n][2 * half], a.at[n][2 * half + 1]);
}

#if !WARP_GROUPS

template <int PENDING, int N> DEVICE void await_product(Part<N>&) {}

// c = a·bᵀ
DEVICE void start_dots(Part<TILE>& c, Tile& a, Tile& b) {
  c = {};
  EACH_OF(DEPTH / 16, k) {
    u32 left[4], right[4];
    load_matrices<false>(left, a.at(threadIdx.x % GROUP / 32 * 16 + LANE % 16, k * 16 + LANE / 16 * 8));
    EACH_OF(TILE / 16, n) {
      load_matrices<false>(right, b.at(LANE / 16 * 8 + LANE % 8, k * 16 + LANE / 8 % 2 * 8) + n * 16 * Tile::STRIDE);
      tensor_core(c.at[2 * n], left, right), tensor_core(c.at[2 * n + 1], left, right + 2);
    }
  }
}

// c += a·b, for N columns of b.
template <int N> DEVICE void start_mixing(Part<N>& c, const Part<TILE>& a, Tile& b, int first_column) {
  u32 left[TILE / 16][4], right[4];
  round_part(left, a);
  EACH_OF(TILE / 16, k) EACH_OF(N / 16, n) {
    load_matrices<true>(right, b.at(LANE % 16, n * 16 + LANE / 16 * 8) + k * 16 * Tile::STRIDE + first_column * TILE);
    tensor_core(c.at[2 * n], left[k], right), tensor_core(c.at[2 * n + 1], left[k], right + 2);
  }
}

#else

// A descriptor says where an operand starts, that it is swizzled, and that each 8 rows take 1024 bytes.
// Adding n to it moves the start by n chunks.
DEVICE u64 describe(const bf16* start) { return 1ull << 62 | 64ull << 32 | 64ull << 16 | (shared_address(start) & 0x3ffff) >> 4; }

#define SUMS_OF(c, n) "+f"(c[n][0]), "+f"(c[n][1]), "+f"(c[n][2]), "+f"(c[n][3])
#define SUMS(c) SUMS_OF(c, 0), SUMS_OF(c, 1), SUMS_OF(c, 2), SUMS_OF(c, 3), SUMS_OF(c, 4), SUMS_OF(c, 5), SUMS_OF(c, 6), SUMS_OF(c, 7)
#define PRODUCT                                               \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 "     \
  "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"   \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, "

// Keeps the compiler from moving uses of c across this point.
template <int N> DEVICE void pin(Part<N>& c) { EACH_HELD(N, n, e) asm volatile("" : "+f"(c.at[n][e])::"memory"); }

// Waits for the group's products, but for the last PENDING. c is the result that is needed.
template <int PENDING, int N> DEVICE void await_product(Part<N>& c) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
  pin(c);
}

// c = a·bᵀ
DEVICE void start_dots(Part<TILE>& c, Tile& a, Tile& b) {
  u64 left = describe(a.at(0, 0)), right = describe(b.at(0, 0));
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH_OF(DEPTH / 16, k) {
    int chunks = k / 4 * TILE * 8 + k % 4 * 2;
    asm volatile("{.reg .pred adds; setp.ne.b32 adds, %34, 0;" PRODUCT "%32, %33, adds, 1, 1, 0, 0;}" : SUMS(c.at) : "l"(left + chunks), "l"(right + chunks), "r"(k));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// c += a·b, for N columns of b.
template <int N> DEVICE void start_mixing(Part<N>& c, const Part<TILE>& a, Tile& b, int first_column) {
  u32 left[TILE / 16][4];
  round_part(left, a);
  EACH_OF(TILE / 16, k) EACH_OF(4, j) asm volatile("" : "+r"(left[k][j])::"memory");
  pin(c);
  u64 right = describe(b.at(0, 0) + first_column * TILE);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH_OF(TILE / 16, k) EACH_OF(N / 64, panel) {
    asm volatile(PRODUCT "{%32,%33,%34,%35}, %36, 1, 1, 1, 1;"
                 : SUMS((c.at + 8 * panel))
                 : "r"(left[k][0]), "r"(left[k][1]), "r"(left[k][2]), "r"(left[k][3]), "l"(right + (panel * TILE + k * 16) * 8));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

#endif
