// Attention as FlashAttention-2 does it, so that scores never leave the chip. Each of a block's
// GROUPS groups keeps a tile of its own rows, and tiles of the other side stream past them through
// STAGES buffers. The rows are queries or, in the gradient of the keys and values, keys.
//
// Products are DEPTH deep. A block computes COLUMNS columns of its results, which are of type Out.

// KIND says which results a source is for.
#define FORWARD 0
#define QUERIES 1
#define KEYS_AND_VALUES 2
#define ONLY_KEYS 3
#define ONLY_VALUES 4

constexpr int THREADS = GROUPS * GROUP, ROWS = GROUPS * TILE, PARTS = WIDTH / COLUMNS;

// What the gradient needs to know of a query.
struct Statistics {
  float shift, mean;  // from its log-sum-exp, and rowsum(dy∘y)
};

// A TileView takes the place of a float32 Tile that shared memory has no room for. It reads
// global memory, and gives zeros past the edges.
struct alignas(16) TileView {
  const Element* first;
  int stride, rows, width;

  __device__ float one(int row, int column) const { return row < rows && column < width ? widen(first[row * stride + column]) : 0; }
  __device__ Vector<Element, 4> four(int row, int column) const {
    if (ALIGNED && row < rows && column < width) return load<4>(first + row * stride + column);
    Vector<Element, 4> v = {};
    EACH_OF(4, j) if (!ALIGNED && row < rows && column + j < width) v.at[j] = first[row * stride + column + j];
    return v;
  }
};

template <bool IN_PLACE> struct Held { typedef Tile Type; };
template <> struct Held<true> { typedef TileView Type; };
typedef Held<OWN_IN_PLACE>::Type OwnTile;

template <int OWN> struct Shared {
  OwnTile own[OWN][GROUPS];
  Held<PASSING_IN_PLACE>::Type passing[STAGES][2];
  Statistics statistics[STAGES][TILE];
  Span spans[ROWS];
};

// The block starts to copy a tile of a head's rows, with zeros past the edges.
DEVICE void start_tile(Tile& tile, const Heads<const Element>& from, const Element* head, int first) {
  constexpr int ACROSS = WIDTH / CHUNK < 8 || WIDTH / CHUNK % 8 ? 4 : 8, DOWN = THREADS / ACROSS;  // the threads' places
  int top = threadIdx.x / ACROSS, left = threadIdx.x % ACROSS * CHUNK, rows = (int)from.rows - first - top, stride = from.row_stride;
  const Element* start = head + (i64)(first + top) * stride + left;
  EACH_OF(TILE / DOWN, i) EACH_OF(WIDTH / CHUNK / ACROSS, k) {
    int column = left + k * ACROSS * CHUNK;
    Element* to = tile.at(top, column) + i * DOWN * Tile::STRIDE;
    const Element* source = start + i * DOWN * stride + k * ACROSS * CHUNK;
    if (ALIGNED) start_copy(to, source, i * DOWN < rows && (WHOLE || column < (int)from.width));
    else EACH_OF(CHUNK, j) to[j] = i * DOWN < rows && column + j < from.width ? source[j] : Element{};
  }
}

DEVICE void start_tile(TileView& view, const Heads<const Element>& from, const Element* head, int first) {
  if (threadIdx.x == 0) view = {head + first * from.row_stride, (int)from.row_stride, (int)from.rows - first, (int)from.width};
}

// Calls use(i, stage, start_next) for each i, once the copies that start(i, stage) began have
// arrived. use must call start_next, which it does best once the tensor cores have work.
template <class Start, class Use> DEVICE void pipeline(int count, Start start, Use use) {
  auto start_if_any = [&](int i) {
    if (i < count) start(i, (u32)i % STAGES);
    commit_copies();
  };
  EACH_OF(STAGES - 1, i) start_if_any(i);
#pragma unroll 1
  for (int i = 0; i < count; i++) {
    if (STAGES == 1) __syncthreads(), start_if_any(i);
    await_copies<(STAGES > 1 ? STAGES - 2 : 0)>();
    __syncthreads();
    use(i, (u32)i % STAGES, [&] {
      if (STAGES > 1) start_if_any(i + STAGES - 1);
    });
  }
  commit_copies(), await_copies<0>();
}

// Own is a block's rows: where they are, and which positions of the other side they meet.
template <bool KEYS> struct Own {
  const Problem& p;
  int group, head, first, first_column;  // first is the group's first row
  int rows[2];                    // the thread's; those past the end stand in for the last
  Span spans[2], of_group;
  int first_other, tiles;

  __device__ Own(const Problem& p, Span* shared) : p(p) {
    int count = KEYS ? p.k.rows : p.q.rows, blocks = (count + ROWS - 1) / ROWS, block = blockIdx.x / PARTS % blocks;
    group = GROUPS == 1 ? 0 : __shfl_sync(0xffffffffu, (int)threadIdx.x / GROUP, 0);  // so the compiler knows that a warp agrees on it
    block = KEYS ? block : blocks - 1 - block;  // under a causal mask, the longest work starts first
    head = blockIdx.x / PARTS / blocks, first = block * ROWS + group * TILE, first_column = blockIdx.x % PARTS * COLUMNS;
    if (int row = minimum(block * ROWS + (int)threadIdx.x, count - 1); threadIdx.x < ROWS)
      shared[threadIdx.x] = KEYS ? p.queries_for(head * p.sharing(), row) : p.keys_for(head, row);
    __syncthreads();
    EACH_OF(2, half) rows[half] = minimum(first + row_of(2 * half), count - 1), spans[half] = shared[group * TILE + row_of(2 * half)];
    of_group = {shared[group * TILE].first, shared[group * TILE + TILE - 1].end};
    first_other = shared[0].first / TILE * TILE, tiles = maximum(shared[ROWS - 1].end - first_other + TILE - 1, 0) / TILE;
  }

  __device__ void start_tiles(OwnTile (&to)[GROUPS], const Heads<const Element>& from) const {
    EACH_OF(GROUPS, g) start_tile(to[g], from, from.of(head), first + (g - group) * TILE);
  }

  // The scores of one head of queries against the tile of the other side that starts at `other`.
  struct Patch {
    const Own& own;
    int head, other;

    __device__ i64 number(int n, int e) const {
      return KEYS ? own.p.number(head, other + column_of(n, e), own.rows[e / 2]) : own.p.number(head, own.rows[e / 2], other + column_of(n, e));
    }

    __device__ bool sees(int n, int e) const {
      int at = other + column_of(n, e);
      return at >= own.spans[e / 2].first && at < own.spans[e / 2].end && !own.p.hides(number(n, e));
    }

    // A group skips a tile that its rows do not meet, and the block one that a mask hides whole.
    __device__ bool is_skipped() const {
      if (MASKED || BIASED) {
        bool seen = false;
        EACH_HELD(TILE, n, e) seen = seen || sees(n, e);
        if (!__syncthreads_or(seen)) return true;
      }
      return GROUPS > 1 && (other >= own.of_group.end || other + TILE <= own.of_group.first);
    }

    // Turns dot products into scores, which are -Inf where they are not seen. Most tiles are seen whole.
    __device__ void score(Part<TILE>& dots, Part<TILE>& slopes) const {
      bool whole = RAW && !MASKED && other >= own.spans[1].first && other + TILE <= own.spans[0].end;
      if (!whole) EACH_HELD(TILE, n, e) {
        slopes.at[n][e] = 1;
        dots.at[n][e] = sees(n, e) ? own.p.score(dots.at[n][e], number(n, e), slopes.at[n][e]) : NEGATIVE_INF;
      }
      __syncwarp();  // the tensor cores' instructions need the warp together
    }
  };
};

#if KIND == FORWARD

// Softmax is computed on line: when a row's largest score grows, what has been
// summed so far is scaled down.
KERNEL_OF(THREADS, BLOCKS) attention(const __grid_constant__ Problem p, Heads<Out> y, float* log_sum_exp) {
  auto& s = *(Shared<1>*)dynamic_shared;
  Own<false> own(p, s.spans);
  own.start_tiles(s.own[0], p.q);
  const Element *keys = p.k.of(own.head / p.sharing()), *values = p.v.of(own.head / p.sharing());
  Part<COLUMNS> result = {};
  float largest[2] = {NEGATIVE_INF, NEGATIVE_INF}, shift[2] = {}, sum[2] = {};
  auto start = [&](int i, int stage) {
    start_tile(s.passing[stage][0], p.k, keys, own.first_other + i * TILE);
    start_tile(s.passing[stage][1], p.v, values, own.first_other + i * TILE);
  };
  pipeline(own.tiles, start, [&](int i, int stage, auto start_next) {
    Own<false>::Patch patch = {own, own.head, own.first_other + i * TILE};
    if (patch.is_skipped()) return start_next();
    Part<TILE> weights, slopes;
    start_dots(weights, s.own[0][own.group], s.passing[stage][0]);
    start_next();
    await_product<0>(weights);
    patch.score(weights, slopes);
    float before[2] = {largest[0], largest[1]}, rescale[2];
    EACH_HELD(TILE, n, e) largest[e / 2] = fmaxf(largest[e / 2], weights.at[n][e]);
    EACH_OF(2, half) {
      ACROSS_ROW(fmaxf, largest[half]);
      float old = before[half] == NEGATIVE_INF ? NEGATIVE_INF : shift[half];
      shift[half] = largest[half] == NEGATIVE_INF ? 0 : p.shift_of_score(largest[half]);
      rescale[half] = RAW ? fast_exp2(old - shift[half]) : exponential<Element>(old - shift[half]);
      sum[half] *= rescale[half];
    }
    EACH_HELD(TILE, n, e) {
      float weight = p.weight(weights.at[n][e], shift[e / 2]);
      sum[e / 2] += weight;
      weights.at[n][e] = DROPPING ? weight * p.kept(patch.number(n, e)) : weight;
    }
    EACH_HELD(COLUMNS, n, e) result.at[n][e] *= rescale[e / 2];
    start_mixing(result, weights, s.passing[stage][1], own.first_column);
    await_product<0>(result);
  });
  EACH_OF(2, half) {
    ACROSS_ROW(add, sum[half]);
    int query = own.first + row_of(2 * half);
    if (query < p.q.rows && LANE % 4 == 0 && own.first_column == 0)
      log_sum_exp[own.head * p.q.rows + query] = sum[half] == 0 ? 0 : p.log_of_shift(shift[half]) + logf(sum[half]);
    sum[half] = sum[half] == 0 ? 0 : 1 / sum[half];
  }
  store_part(y, own.head, own.first, own.first_column, result, sum);
}

#endif

// The gradient takes two kernels, by queries and by keys, so that neither needs atomics.
// The first leaves the second the statistics of `padded` queries of each head.

// Turns a weight's gradient into its score's, and applies dropout to the weight.
DEVICE void differentiate(float& weight, float& grad, float mean, float kept) {
  grad = weight * ((DROPPING ? grad * kept : grad) - mean);
  if (DROPPING) weight *= kept;
}

#if KIND == QUERIES

// The four threads that hold a row share the work.
DEVICE float dot_rows(const Heads<const Element>& a, const Heads<const Element>& b, int head, int row) {
  constexpr int N = ALIGNED ? CHUNK : 1;
  float sum = 0;
#pragma unroll 2
  for (int column = LANE % 4 * N; column < a.width; column += 4 * N) {
    auto x = load<N>(a.of(head) + row * a.row_stride + column), y = load<N>(b.of(head) + row * b.row_stride + column);
    EACH_OF(N, j) sum = fmaf(widen(x.at[j]), widen(y.at[j]), sum);
  }
  ACROSS_ROW(add, sum);
  return sum;
}

// dbias may be null. Otherwise it has been cleared, for the tiles that are skipped.
KERNEL_OF(THREADS, BLOCKS) attention_dq(const __grid_constant__ Problem p, Heads<Out> dq, Heads<const Element> y, Heads<const Element> dy,
                                        float* dbias, const float* log_sum_exp, Statistics* statistics, i64 padded) {
  auto& s = *(Shared<2>*)dynamic_shared;
  Own<false> own(p, s.spans);
  own.start_tiles(s.own[0], p.q), own.start_tiles(s.own[1], dy);
  const Element *keys = p.k.of(own.head / p.sharing()), *values = p.v.of(own.head / p.sharing());
  Statistics of_row[2];
  EACH_OF(2, half) {
    of_row[half] = {p.shift_of_log(log_sum_exp[own.head * p.q.rows + own.rows[half]]), dot_rows(y, dy, own.head, own.rows[half])};
    int query = own.first + row_of(2 * half);
    if (query < padded && LANE % 4 == 0 && own.first_column == 0) statistics[own.head * padded + query] = of_row[half];
  }
  Part<COLUMNS> result = {};
  auto start = [&](int i, int stage) {
    start_tile(s.passing[stage][0], p.k, keys, own.first_other + i * TILE);
    start_tile(s.passing[stage][1], p.v, values, own.first_other + i * TILE);
  };
  pipeline(own.tiles, start, [&](int i, int stage, auto start_next) {
    Own<false>::Patch patch = {own, own.head, own.first_other + i * TILE};
    if (patch.is_skipped()) return start_next();
    Part<TILE> weights, grads, slopes;
    start_dots(weights, s.own[0][own.group], s.passing[stage][0]);
    start_dots(grads, s.own[1][own.group], s.passing[stage][1]);
    start_next();
    await_product<1>(weights);
    patch.score(weights, slopes);
    EACH_HELD(TILE, n, e) weights.at[n][e] = p.weight(weights.at[n][e], of_row[e / 2].shift);
    await_product<0>(grads);
    EACH_HELD(TILE, n, e) {
      differentiate(weights.at[n][e], grads.at[n][e], of_row[e / 2].mean, p.kept(patch.number(n, e)));
      if (BIASED && dbias && patch.sees(n, e) && own.first + row_of(e) < p.q.rows && own.first_column == 0) dbias[patch.number(n, e)] = grads.at[n][e];
      if (CAPPED) grads.at[n][e] *= slopes.at[n][e];
    }
    start_mixing(result, grads, s.passing[stage][0], own.first_column);
    await_product<0>(result);
  });
  store_part(dq, own.head, own.first, own.first_column, result, {(float)p.scale, (float)p.scale});
}

#elif KIND >= KEYS_AND_VALUES

// Wide heads take a launch for each result, since the registers cannot hold both.
constexpr bool KEY_GRADS = KIND != ONLY_VALUES, VALUE_GRADS = KIND != ONLY_KEYS;

KERNEL_OF(THREADS, BLOCKS) attention_dkv(const __grid_constant__ Problem p, Heads<Out> dk, Heads<OutV> dv, Heads<const Element> dy, const Statistics* statistics, i64 padded) {
  auto& s = *(Shared<2>*)dynamic_shared;
  Own<true> own(p, s.spans);
  own.start_tiles(s.own[0], p.k);
  if (KEY_GRADS) own.start_tiles(s.own[1], p.v);
  Part<COLUMNS> key_grads = {}, value_grads = {};
  for (int head = own.head * p.sharing(), end = head + p.sharing(); head < end; head++) {
    const Element *queries = p.q.of(head), *result_grads = dy.of(head);
    auto start = [&](int i, int stage) {
      int first = own.first_other + i * TILE;
      start_tile(s.passing[stage][0], p.q, queries, first);
      start_tile(s.passing[stage][1], dy, result_grads, first);
      if (threadIdx.x < TILE / 2) start_copy(&s.statistics[stage][2 * threadIdx.x], &statistics[head * padded + first + 2 * threadIdx.x], true);
    };
    __syncthreads();  // the last head's tiles have been used
    pipeline(own.tiles, start, [&](int i, int stage, auto start_next) {
      Own<true>::Patch patch = {own, head, own.first_other + i * TILE};
      if (patch.is_skipped()) return start_next();
      Part<TILE> weights, grads, slopes;  // transposed: a row is a key
      start_dots(weights, s.own[0][own.group], s.passing[stage][0]);
      if (KEY_GRADS) start_dots(grads, s.own[1][own.group], s.passing[stage][1]);
      start_next();
      await_product<KEY_GRADS>(weights);
      patch.score(weights, slopes);
      if (KEY_GRADS) await_product<0>(grads);
      EACH_OF(TILE / 8, n) {
        auto pair = load<2>(&s.statistics[stage][column_of(n, 0)]);
        EACH_OF(4, e) {
          weights.at[n][e] = p.weight(weights.at[n][e], pair.at[e % 2].shift);
          if (!KEY_GRADS) grads.at[n][e] = 0;
          differentiate(weights.at[n][e], grads.at[n][e], pair.at[e % 2].mean, p.kept(patch.number(n, e)));
          if (CAPPED) grads.at[n][e] *= slopes.at[n][e];
        }
      }
      if (VALUE_GRADS) start_mixing(value_grads, weights, s.passing[stage][1], own.first_column);
      if (KEY_GRADS) start_mixing(key_grads, grads, s.passing[stage][0], own.first_column);
      if (VALUE_GRADS) await_product<0>(value_grads);
      if (KEY_GRADS) await_product<0>(key_grads);
    });
  }
  if (KEY_GRADS) store_part(dk, own.head, own.first, own.first_column, key_grads, {(float)p.scale, (float)p.scale});
  if (VALUE_GRADS) store_part(dv, own.head, own.first, own.first_column, value_grads, {1, 1});
}

#endif
