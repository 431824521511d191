// One level of a reduction: folds chunks of the middle axis of
// [outer, length, inner] elements into [outer, chunks, inner]. Levels repeat
// until one chunk is left, so sums are trees and have one order.
//
// The generator defines OPERANDS; BODY, which computes `value` at index i; Sum,
// the type to fold in; Out; COMBINE; and its NEUTRAL element.

// With 32 lanes a warp reads along each chunk, and with 1 each thread has its own.
KERNEL reduce(Out* out, i64 results, i64 length, i64 inner, i64 chunk, i64 chunks, i64 lanes, OPERANDS) {
  EACH(thread, results * lanes) {
    i64 result = thread / lanes, line = result / inner, outer = line / chunks;
    i64 first = line % chunks * chunk, end = minimum(first + chunk, length), lane = thread % lanes;
    Sum total = NEUTRAL;
    for (i64 at = first + lane; at < end; at += lanes) {
      i64 i = (outer * length + at) * inner + result % inner;
      BODY
      total = COMBINE(total, (Sum)value);
    }
    if (lanes > 1) ACROSS_WARP(COMBINE, total);
    if (lane == 0) out[result] = As<Out>::of(total);
  }
}
