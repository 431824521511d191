// Attention in tiles of 64 queries by 64 keys, so that scores never leave the
// chip. A block is four warps, and each owns 16 rows of every result.
//
// The generator defines WIDTH, the larger head width rounded up to 16; Element,
// what tiles are held in: bf16, for tensor cores, or float; and the flags MASKED,
// BIASED, SEGMENTED, CAPPED and DROPPING.

constexpr int TILE = 64;
constexpr int PADDING = 8;  // keeps a warp's rows in different banks
typedef Element Tile[TILE][WIDTH + PADDING];
typedef Element Square[TILE][TILE + PADDING];

// Heads is [batch, heads, rows, width] with contiguous rows.
struct Heads {
  float* data;
  i64 batch_stride, head_stride, row_stride, heads, rows, width;

  __device__ float* row(i64 head, i64 i) const { return data + head / heads * batch_stride + head % heads * head_stride + i * row_stride; }
};

struct Span {
  i64 first, end;
};

struct Problem {
  Heads q, k, v;
  const i64* offset;
  const u64* seed;
  View<const bool> mask;
  View<const float> bias;
  const i64* segments;
  i64 causal, window;
  double scale, soft_cap, dropout;

  __device__ i64 group() const { return q.heads / k.heads; }
  __device__ const i64* segments_of(i64 head) const { return segments + head / q.heads * q.rows; }

  // The first position whose segment's number is at least `number`.
  __device__ i64 segment_start(i64 head, i64 number) const {
    i64 lo = 0, hi = q.rows;
    while (lo < hi) {
      i64 middle = (lo + hi) / 2;
      if (segments_of(head)[middle] < number) lo = middle + 1;
      else hi = middle;
    }
    return lo;
  }

  // Narrows `others` to the segments of the tile that starts at `first`, and to
  // the positions from `before` that tile to `after` it. It starts on a tile.
  __device__ Span reach(i64 head, i64 first, i64 before, i64 after, i64 others) const {
    Span s = {maximum(first - before, 0ll), minimum(first + TILE + after, others)};
    if (SEGMENTED) {
      s.first = maximum(s.first, segment_start(head, segments_of(head)[first]));
      s.end = minimum(s.end, segment_start(head, segments_of(head)[minimum(first + TILE, q.rows) - 1] + 1));
    }
    return {s.first / TILE * TILE, s.end};
  }

  // A query sees the keys from this far behind its own number, to this far ahead.
  __device__ i64 behind() const { return window ? window - 1 - *offset : q.rows; }
  __device__ i64 ahead() const { return causal ? *offset : window ? window - 1 + *offset : k.rows; }

  __device__ Span keys_for(i64 head, i64 queries) const { return reach(head, queries, behind(), ahead(), k.rows); }
  __device__ Span queries_for(i64 head, i64 keys) const { return reach(head, keys, ahead(), behind(), q.rows); }
};

// A Patch is one tile of scores. What its elements share is worked out once, and
// leaves them only small integers to compare.
struct Patch {
  const Problem& p;
  i64 first;          // the number of its first score among all of them
  int queries, keys;  // how many of each lie within the problem
  int least, most;    // a query sees the keys whose number, less its own, lies between these
  const i64 *query_segments, *key_segments;

  __device__ Patch(const Problem& p, i64 head, i64 query, i64 key) : p(p), first((head * p.q.rows + query) * p.k.rows + key) {
    queries = minimum(p.q.rows - query, (i64)TILE), keys = minimum(p.k.rows - key, (i64)TILE);
    least = minimum(maximum(query - key - p.behind(), (i64)-TILE), (i64)TILE);
    most = minimum(maximum(query - key + p.ahead(), (i64)-TILE), (i64)TILE);
    if (SEGMENTED) query_segments = p.segments_of(head) + query, key_segments = p.segments_of(head) + key;
  }

  __device__ i64 number(int query, int key) const { return first + query * p.k.rows + key; }

  __device__ bool sees(int query, int key) const {
    return query < queries && key < keys && key - query >= least && key - query <= most &&
           (!SEGMENTED || query_segments[query] == key_segments[key]) && (!MASKED || p.mask[number(query, key)]);
  }

  // The block finds out together whether the mask, or a bias of -Inf, hides all of it.
  __device__ bool is_masked() const {
    if (!MASKED && !BIASED) return false;
    bool seen = false;
    for (int i = threadIdx.x; i < TILE * TILE && !seen; i += blockDim.x)
      seen = sees(i / TILE, i % TILE) && (!BIASED || p.bias[number(i / TILE, i % TILE)] != NEGATIVE_INF);
    return !__syncthreads_or(seen);
  }

  // Turns a dot product into a score, and gives the slope of that function.
  __device__ float score(float dot, int query, int key, float& slope) const {
    float score = dot * (float)p.scale;
    slope = p.scale;
    if (CAPPED) {
      float t = tanhf(score / (float)p.soft_cap);
      score = t * (float)p.soft_cap, slope *= 1 - t * t;
    }
    return BIASED ? score + p.bias[number(query, key)] : score;
  }

  // What dropout multiplies a weight by.
  __device__ float kept(int query, int key) const {
    if (!DROPPING) return 1;
    return random_float(*p.seed, number(query, key)) < (float)p.dropout ? 0 : 1 / (1 - (float)p.dropout);
  }
};

// A warp's 16×N result is spread as tensor cores have it: in each 8 columns, a
// thread holds two neighbours in each of two rows.
template <int N> struct Part {
  float at[N / 8][4] = {};
};

#define EACH_HELD(N, n, e) _Pragma("unroll") for (int n = 0; n < (N) / 8; n++) _Pragma("unroll") for (int e = 0; e < 4; e++)
DEVICE int row_of(int e) { return threadIdx.x / 32 * 16 + LANE / 4 + e / 2 * 8; }
DEVICE int column_of(int n, int e) { return n * 8 + LANE % 4 * 2 + e % 2; }

// The four threads that hold a row combine their values.
#define ACROSS_ROW(combine, x) \
  for (int distance = 1; distance < 4; distance *= 2) x = combine(x, __shfl_xor_sync(0xffffffffu, x, distance))

// Adds to c the warp's rows of a, times b or its transpose.
template <int DEPTH, bool TRANSPOSED, int N, int A, int B>
DEVICE void multiply(Part<N>& c, const float (*a)[A], const float (*b)[B]) {
#pragma unroll 1
  for (int k = 0; k < DEPTH; k++)
    EACH_HELD(N, n, e) c.at[n][e] = fmaf(a[row_of(e)][k], TRANSPOSED ? b[column_of(n, e)][k] : b[k][column_of(n, e)], c.at[n][e]);
}

template <int DEPTH, bool TRANSPOSED, int N, int A, int B>
DEVICE void multiply(Part<N>& c, const bf16 (*a)[A], const bf16 (*b)[B]) {
#pragma unroll
  for (int first = 0; first < DEPTH; first += 16) {
    int k = first + LANE % 4 * 2;
    auto pair = [](const bf16& x) { return *(const u32*)&x; };
    u32 left[4] = {pair(a[row_of(0)][k]), pair(a[row_of(2)][k]), pair(a[row_of(0)][k + 8]), pair(a[row_of(2)][k + 8])};
#pragma unroll
    for (int n = 0; n < N / 8; n++) {
      int column = n * 8 + LANE / 4;
      auto down = [&](int at) { return TRANSPOSED ? pair(b[column][at]) : b[at][column].bits | (u32)b[at + 1][column].bits << 16; };
      u32 right[2] = {down(k), down(k + 8)};
      tensor_core(c.at[n], left, right);
    }
  }
}

// The block copies rows from `first` on, with zeros past the edges.
DEVICE void load(Tile tile, const Heads& from, i64 head, i64 first) {
  const float* start = from.row(head, first);
  for (int i = threadIdx.x; i < TILE * WIDTH; i += blockDim.x) {
    int row = i / WIDTH, column = i % WIDTH;
    tile[row][column] = As<Element>::of(first + row < from.rows && column < from.width ? start[row * from.row_stride + column] : 0);
  }
}

DEVICE void store(const Heads& to, i64 head, i64 first, const Part<WIDTH>& part) {
  float* start = to.row(head, first);
  EACH_HELD(WIDTH, n, e)
    if (first + row_of(e) < to.rows && column_of(n, e) < to.width) start[row_of(e) * to.row_stride + column_of(n, e)] = part.at[n][e];
}

// Adds a·b to c, passing a through shared memory to give every thread whole rows.
DEVICE void multiply_held(Part<WIDTH>& c, const Part<TILE>& a, Square square, Tile b) {
  __syncwarp();
  EACH_HELD(TILE, n, e) square[row_of(e)][column_of(n, e)] = As<Element>::of(a.at[n][e]);
  __syncwarp();
  multiply<TILE, false>(c, square, b);
}

struct Shared {
  Square square;
  Tile q, k, v, dy;  // the forward pass leaves out dy
};

// Softmax is computed on line: when a row's largest score grows, what has been
// summed so far is scaled down.
KERNEL attention(Problem p, Heads y, float* log_sum_exp) {
  Shared& s = *(Shared*)dynamic_shared;
  i64 tiles = (p.q.rows + TILE - 1) / TILE, head = blockIdx.x / tiles, first = blockIdx.x % tiles * TILE;
  load(s.q, p.q, head, first);
  Part<WIDTH> result;
  float largest[2] = {NEGATIVE_INF, NEGATIVE_INF}, sum[2] = {0, 0};
  Span reach = p.keys_for(head, first);
  for (i64 keys = reach.first; keys < reach.end; keys += TILE) {
    Patch patch(p, head, first, keys);
    if (patch.is_masked()) continue;
    __syncthreads();
    load(s.k, p.k, head / p.group(), keys);
    load(s.v, p.v, head / p.group(), keys);
    __syncthreads();
    Part<TILE> weights;
    multiply<WIDTH, true>(weights, s.q, s.k);
    float now[2] = {largest[0], largest[1]}, shift[2], rescale[2];
    EACH_HELD(TILE, n, e) {
      float &score = weights.at[n][e], slope;
      score = patch.sees(row_of(e), column_of(n, e)) ? patch.score(score, row_of(e), column_of(n, e), slope) : NEGATIVE_INF;
      now[e / 2] = fmaxf(now[e / 2], score);
    }
#pragma unroll
    for (int half = 0; half < 2; half++) {
      ACROSS_ROW(fmaxf, now[half]);
      shift[half] = now[half] == NEGATIVE_INF ? 0 : now[half];
      rescale[half] = expf(largest[half] - shift[half]);
      largest[half] = now[half];
      sum[half] *= rescale[half];
    }
    EACH_HELD(TILE, n, e) {
      float weight = expf(weights.at[n][e] - shift[e / 2]);
      sum[e / 2] += weight;
      weights.at[n][e] = weight * patch.kept(row_of(e), column_of(n, e));
    }
    EACH_HELD(WIDTH, n, e) result.at[n][e] *= rescale[e / 2];
    multiply_held(result, weights, s.square, s.v);
  }
#pragma unroll
  for (int half = 0; half < 2; half++) {
    ACROSS_ROW(add, sum[half]);
    i64 query = first + row_of(2 * half);
    if (query < p.q.rows && LANE % 4 == 0) log_sum_exp[head * p.q.rows + query] = sum[half] == 0 ? 0 : largest[half] + logf(sum[half]);
  }
  EACH_HELD(WIDTH, n, e) result.at[n][e] = sum[e / 2] == 0 ? 0 : result.at[n][e] / sum[e / 2];
  store(y, head, first, result);
}

// means holds rowsum(dy∘y), which the softmax's gradient subtracts.
KERNEL attention_means(float* means, Heads y, Heads dy, i64 count) {
  EACH_BY_WARP(i, count) {
    const float *a = y.row(i / y.rows, i % y.rows), *b = dy.row(i / y.rows, i % y.rows);
    float sum = 0;
    for (i64 at = LANE; at < y.width; at += 32) sum = fmaf(a[at], b[at], sum);
    ACROSS_WARP(add, sum);
    if (LANE == 0) means[i] = sum;
  }
}

KERNEL attention_clear(float* dbias, i64 count) {
  EACH(i, count) dbias[i] = 0;
}

// Turns a dot product into its weight after dropout, and that weight's gradient into the
// dot product's. The log-sum-exps and means start at the patch's first query. dbias may be null.
DEVICE void differentiate(float& score, float& grad, float* dbias, const Patch& patch, const float* log_sum_exp, const float* means, int query, int key) {
  if (!patch.sees(query, key)) {
    score = grad = 0;
    return;
  }
  float slope, weight = expf(patch.score(score, query, key, slope) - log_sum_exp[query]), kept = patch.kept(query, key);
  grad = weight * (grad * kept - means[query]);
  if (BIASED && dbias) dbias[patch.number(query, key)] = grad;
  grad *= slope;
  score = weight * kept;
}

// The gradient takes two kernels, by queries and by keys, so that neither needs atomics.
KERNEL attention_dq(Problem p, Heads dq, float* dbias, Heads dy, const float* log_sum_exp, const float* means) {
  Shared& s = *(Shared*)dynamic_shared;
  i64 tiles = (p.q.rows + TILE - 1) / TILE, head = blockIdx.x / tiles, first = blockIdx.x % tiles * TILE;
  load(s.q, p.q, head, first);
  load(s.dy, dy, head, first);
  Part<WIDTH> result;
  Span reach = p.keys_for(head, first);
  for (i64 keys = reach.first; keys < reach.end; keys += TILE) {
    Patch patch(p, head, first, keys);
    if (patch.is_masked()) continue;
    __syncthreads();
    load(s.k, p.k, head / p.group(), keys);
    load(s.v, p.v, head / p.group(), keys);
    __syncthreads();
    Part<TILE> scores, grads;
    multiply<WIDTH, true>(scores, s.q, s.k);
    multiply<WIDTH, true>(grads, s.dy, s.v);
    i64 row = head * p.q.rows + first;
    EACH_HELD(TILE, n, e) differentiate(scores.at[n][e], grads.at[n][e], dbias, patch, log_sum_exp + row, means + row, row_of(e), column_of(n, e));
    multiply_held(result, grads, s.square, s.k);
  }
  store(dq, head, first, result);
}

KERNEL attention_dkv(Problem p, Heads dk, Heads dv, Heads dy, const float* log_sum_exp, const float* means) {
  Shared& s = *(Shared*)dynamic_shared;
  i64 tiles = (p.k.rows + TILE - 1) / TILE, shared_head = blockIdx.x / tiles, first = blockIdx.x % tiles * TILE;
  load(s.k, p.k, shared_head, first);
  load(s.v, p.v, shared_head, first);
  Part<WIDTH> key_grads, value_grads;
  Span reach = p.queries_for(shared_head * p.group(), first);
  for (i64 head = shared_head * p.group(); head < (shared_head + 1) * p.group(); head++)
    for (i64 queries = reach.first; queries < reach.end; queries += TILE) {
      Patch patch(p, head, queries, first);
      if (patch.is_masked()) continue;
      __syncthreads();
      load(s.q, p.q, head, queries);
      load(s.dy, dy, head, queries);
      __syncthreads();
      Part<TILE> scores, grads;  // transposed: a row is a key
      multiply<WIDTH, true>(scores, s.k, s.q);
      multiply<WIDTH, true>(grads, s.v, s.dy);
      i64 row = head * p.q.rows + queries;
      EACH_HELD(TILE, n, e) differentiate(scores.at[n][e], grads.at[n][e], nullptr, patch, log_sum_exp + row, means + row, column_of(n, e), row_of(e));
      multiply_held(value_grads, scores, s.square, s.dy);
      multiply_held(key_grads, grads, s.square, s.q);
    }
  store(dk, shared_head, first, key_grads);
  store(dv, shared_head, first, value_grads);
}
