// The products that cuBLASLt has no algorithm for, such as those of integers:
// a is [batch, rows, depth] and b [batch, depth, cols], of type T. They are summed in Sum.

KERNEL plain_matmul(View<Out> out, View<T> a, View<T> b, i64 count, i64 rows, i64 cols, i64 depth) {
  EACH(i, count) {
    i64 row = i / cols, batch = row / rows;
    Sum sum = 0;
    for (i64 k = 0; k < depth; k++) sum += widen(a[row * depth + k]) * widen(b[(batch * depth + k) * cols + i % cols]);
    out[i] = As<Out>::of(sum);
  }
}
