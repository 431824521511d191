// Gather and scatter-add of elements of type T. `table` is laid out as if every
// index were 0, and `stride` is the step along the indexed axis.

DEVICE bool in_range(i64 index, i64 size) { return index >= 0 && index < size; }

KERNEL check_indices(Fault* fault, i64 step, View<i64> index, i64 count, i64 size, i64 ignored, i64 ignoring) {
  EACH(i, count) {
    i64 x = index[i];
    if (!in_range(x, size) && !(ignoring && x == ignored) && atomicCAS(&fault->step, 0ull, (u64)step) == 0) fault->index = x;
  }
}

KERNEL gather(View<T> out, View<T> table, View<i64> index, i64 count, i64 size, i64 stride) {
  EACH(i, count) {
    i64 x = index[i];
    if (in_range(x, size)) out[i] = (&table[i])[x * stride];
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
