// Primitives along lines of `length` elements of type T, with the axis last.

// NaN is greater than any number.
template <class X> DEVICE bool before(X x, X y) { return x < y || (y != y && x == x); }

KERNEL arg_extreme(View<i64> out, View<T> in, i64 lines, i64 length, i64 greatest) {
  EACH_BY_WARP(line, lines) {
    auto better = [&](i64 a, i64 b) {
      i64 first = minimum(a, b), second = maximum(a, b);
      auto x = widen(in[line * length + first]), y = widen(in[line * length + second]);
      return x == x && (y != y || (greatest ? y > x : y < x)) ? second : first;
    };
    i64 best = 0;
    for (i64 i = LANE; i < length; i += 32) best = better(best, i);
    ACROSS_WARP(better, best);
    if (LANE == 0) out[line] = best;
  }
}

// A warp scans 32 elements at a time, in Sum, which is double or i64.
KERNEL cumsum(View<T> out, View<T> in, i64 lines, i64 length) {
  EACH_BY_WARP(line, lines) {
    Sum carried = 0;
    for (i64 first = 0; first < length; first += 32) {
      i64 i = first + LANE;
      Sum total = i < length ? (Sum)widen(in[line * length + i]) : 0, running = total;
      for (int distance = 1; distance < 32; distance *= 2) {
        Sum other = __shfl_xor_sync(0xffffffffu, total, distance);
        total += other;
        if (LANE & distance) running += other;
      }
      if (i < length) out[line * length + i] = As<T>::of(carried + running);
      carried += total;
    }
  }
}

// One pass of a stable merge sort of indices: each WAYS runs of `run` become one. An
// index finds its place by a binary search of the other runs.
KERNEL merge_pass(View<i64> to, View<i64> from, View<T> in, i64 count, i64 length, i64 run, i64 descending) {
  EACH(i, count) {
    i64 at = i % length, line = i - at, own = at / run * run, first = at / (WAYS * run) * (WAYS * run), place = first + at - own;
    auto index_at = [&](i64 place) { return run == 1 ? place : from[line + place]; };
    auto x = widen(in[line + index_at(at)]);
    for (i64 other = first; other < minimum(first + WAYS * run, length); other += run) {
      i64 lo = other, hi = other == own ? other : minimum(other + run, length);
      while (lo < hi) {
        i64 middle = (lo + hi) / 2;
        auto y = widen(in[line + index_at(middle)]);
        bool y_first = descending ? before(x, y) : before(y, x), x_first = descending ? before(y, x) : before(x, y);
        if (other < own ? !x_first : y_first) lo = middle + 1;
        else hi = middle;
      }
      place += lo - other;
    }
    to[line + place] = index_at(at);
  }
}
