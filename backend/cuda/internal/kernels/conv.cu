// A convolution, or either of its gradients, as an implicit product: for each group, out[i][j] = Σ a[i][k]·b[j][k].
// The three matrices are ways to index images and filters, so the windows are never unfolded in memory.

// A Place is where an index leads: a plane, and a point in it.
struct Place {
  int plane, y, x;
};

// An Axis reads an index as a plane's number, and then a row and a column of a grid whose points are steps apart.
struct Axis {
  i64 count, plane_stride, height, width, y_first, y_step, x_first, x_step;

  __device__ Place at(int i) const {
    u32 row = (u32)i / (u32)width, plane = row / (u32)height;
    int y = (int)y_first + (int)(row - plane * (u32)height) * (int)y_step, x = (int)x_first + (i - (int)row * (int)width) * (int)x_step;
    return {i < count ? (int)(plane * (u32)plane_stride) : -1, y, x};
  }
};

// An element of a Matrix is at the sum of its row's place and its column's, divided by the strides.
// It is 0 if that falls outside the plane, or between its points.
struct Matrix {
  float* data;
  i64 group_stride, height, width, y_stride, x_stride;
  Axis rows, columns;

  __device__ float* at(int group, Place row, Place column) const {
    u32 y = row.y + column.y, x = row.x + column.x;  // a negative one becomes too large
    if (STRIDED && (y_stride > 1 || x_stride > 1)) {
      if ((int)(y | x) < 0 || y % (u32)y_stride || x % (u32)x_stride) return nullptr;
      y /= (u32)y_stride, x /= (u32)x_stride;
    }
    if ((row.plane | column.plane) < 0 || y >= (u32)height || x >= (u32)width) return nullptr;
    return data + (group * (int)group_stride + row.plane + column.plane + (int)(y * (u32)width + x));
  }

  __device__ float get(int group, Place row, Place column) const {
    const float* element = at(group, row, column);
    return element ? *element : 0;
  }
};

// The sum over k is cut into parts of `depth` terms, whose results lie part_stride apart.
struct Problem {
  Matrix out, a, b;
  i64 groups, parts, depth, part_stride;
};

#if TILED

struct Shared {
  Tile tiles[2];
  Place rows[2][TILE], columns[2][TILE];
};

// Neighbouring threads read along whichever axis of the matrix is contiguous.
template <bool ALONG_ROWS> DEVICE void gather(Tile& tile, const Matrix& m, int group, const Place* rows, const Place* columns) {
  int own = threadIdx.x % TILE;
  Place fixed = ALONG_ROWS ? rows[own] : columns[own];
#pragma unroll 8
  for (int i = threadIdx.x / TILE; i < TILE; i += GROUP / TILE) {
    float x = ALONG_ROWS ? m.get(group, fixed, columns[i]) : m.get(group, rows[i], fixed);
    *(ALONG_ROWS ? tile.at(own, i) : tile.at(i, own)) = As<Element>::of(x);
  }
}

// A block makes a tile of one part's result.
KERNEL_OF(GROUP, 4) conv(const __grid_constant__ Problem p) {
  auto& s = *(Shared*)dynamic_shared;
  u32 down = (p.a.rows.count + TILE - 1) / TILE, across = (p.b.rows.count + TILE - 1) / TILE, rest = blockIdx.x / down / across;
  int first_row = blockIdx.x % down * TILE, first_column = blockIdx.x / down % across * TILE, group = rest % (u32)p.groups, part = rest / (u32)p.groups;
  int side = threadIdx.x / TILE, own = threadIdx.x % TILE;
  const Matrix& m = side ? p.b : p.a;
  s.rows[side][own] = m.rows.at((side ? first_column : first_row) + own);
  Part<TILE> sums = {}, dots;
#pragma unroll 1
  for (int k = part * p.depth, end = minimum((part + 1) * p.depth, p.a.columns.count); k < end; k += TILE) {
    s.columns[side][own] = m.columns.at(k + own);
    __syncthreads();  // and the last tiles have been used
    gather<false>(s.tiles[0], p.a, group, s.rows[0], s.columns[0]);
    gather<PIXELS_ARE_ROWS>(s.tiles[1], p.b, group, s.rows[1], s.columns[1]);
    await_copies<0>();  // which lets Hopper's tensor cores see the stores
    __syncthreads();
    start_dots(dots, s.tiles[0], s.tiles[1]);
    await_product<0>(dots);
    EACH_HELD(TILE, n, e) sums.at[n][e] += dots.at[n][e];
  }
  s.columns[side][own] = side ? p.out.columns.at(first_column + own) : p.out.rows.at(first_row + own);
  __syncthreads();
  EACH_HELD(TILE, n, e) if (float* to = p.out.at(group, s.columns[0][row_of(e)], s.columns[1][column_of(n, e)])) to[part * p.part_stride] = sums.at[n][e];
}

#else

// With few rows, as in a depthwise convolution, tiles would be mostly empty. A thread makes one element of one part's result.
KERNEL conv(const __grid_constant__ Problem p) {
  EACH(element, p.parts * p.groups * p.a.rows.count * p.b.rows.count) {
    u32 j = (u32)element % (u32)p.b.rows.count, rest = (u32)element / (u32)p.b.rows.count, i = rest % (u32)p.a.rows.count;
    rest /= (u32)p.a.rows.count;
    int group = rest % (u32)p.groups, part = rest / (u32)p.groups;
    Place left = p.a.rows.at(i), right = p.b.rows.at(j);
    float sum = 0;
    for (int k = part * p.depth, end = minimum((part + 1) * p.depth, p.a.columns.count); k < end; k++)
      sum = fmaf(p.a.get(group, left, p.a.columns.at(k)), p.b.get(group, right, p.b.columns.at(k)), sum);
    p.out.at(group, p.out.rows.at(i), p.out.columns.at(j))[part * p.part_stride] = sum;
  }
}

#endif
