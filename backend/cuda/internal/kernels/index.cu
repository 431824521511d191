// Gather and scatter-add of elements of type T. `table` is laid out as if every
// index were 0, and `stride` is the step along the indexed axis.

DEVICE bool in_range(i64 index, i64 size) { return index >= 0 && index < size; }

KERNEL check_indices(Fault* fault, i64 step, View<i64> index, i64 count, i64 size, i64 ignored, i64 ignoring) {
  EACH(i, count) {
    i64 x = index[i];
    if (!in_range(x, size) && !(ignoring && x == ignored) && atomicCAS(&fault->step, 0ull, (u64)step) == 0) fault->index = x;
  }
}

// The views show the first of each VECTOR elements that share an index.
KERNEL gather(View<T> out, View<T> table, View<i64> index, i64 count, i64 size, i64 stride) {
  typedef typename Word<VECTOR * sizeof(T)>::type W;
  EACH(i, count) {
    i64 x = index[i];
    if (in_range(x, size)) *(W*)&out[i] = *(const W*)(&table[i] + x * stride);
  }
}

// The axis is first here. A thread owns one column and the indices of one
// residue, and adds in order, so there are no atomics and results repeat.
KERNEL scatter_add(const Fault* fault, View<T> table, View<T> source, View<i64> index, i64 columns, i64 length, i64 residues, i64 stride) {
  if (fault->step != 0) return;
  EACH(thread, columns * residues) {
    i64 column = thread % columns, residue = thread / columns;
    T* base = &table[column];
    for (i64 i = column; i < length * columns; i += columns) {
      i64 x = index[i];
      if ((x & (residues - 1)) == residue) base[x * stride] = As<T>::of(widen(base[x * stride]) + widen(source[i]));
    }
  }
}

// Adds whole rows, as an embedding's gradient does. `order` sorts the indices. A block takes a
// strip of columns and a run of equal indices, which its warps share, so results repeat here too.
KERNEL scatter_rows(const Fault* fault, T* table, const T* source, View<i64> index, const i64* order, i64 length, i64 width) {
  constexpr int WARPS = 8;
  typedef decltype(widen(T{})) Sum;
  __shared__ Vector<Sum, VECTOR> totals[WARPS][32];
  if (fault->step != 0) return;
  i64 strips = (width + 32 * VECTOR - 1) / (32 * VECTOR);
  for (i64 item = blockIdx.x; item < length * strips; item += gridDim.x) {
    i64 first = item / strips, column = (item % strips * 32 + LANE) * VECTOR, row = index[order[first]];
    if (first > 0 && index[order[first - 1]] == row) continue;
    i64 end = first + 1;  // found by steps that double, and then halve
    for (i64 step = 1, growing = 1; step > 0; step = growing ? 2 * step : step / 2)
      if (end + step <= length && index[order[end + step - 1]] == row) end += step;
      else growing = 0;
    Vector<Sum, VECTOR> total = {};
#pragma unroll 4
    for (i64 at = first + threadIdx.x / 32; at < end && column < width; at += WARPS) {
      auto x = load<VECTOR>(source + order[at] * width + column);
      EACH_OF(VECTOR, j) total.at[j] += widen(x.at[j]);
    }
    __syncthreads();  // the last item's reader is done
    totals[threadIdx.x / 32][LANE] = total;
    __syncthreads();
    if (threadIdx.x >= 32 || column >= width) continue;
    auto old = load<VECTOR>(table + row * width + column);
    for (int warp = 1; warp < WARPS; warp++) EACH_OF(VECTOR, j) total.at[j] += totals[warp][LANE].at[j];
    EACH_OF(VECTOR, j) total.at[j] += widen(old.at[j]);
    store(table + row * width + column, total);
  }
}
