// Zeros, counting and random numbers.

KERNEL clear(float* out, i64 count) {
  EACH(i, count) out[i] = 0;
}

KERNEL iota(i64* out, i64 count) {
  EACH(i, count) out[i] = i;
}

KERNEL uniform_float32(float* out, i64 count, const u64* key) {
  EACH(i, count) out[i] = random_float(*key, i);
}

KERNEL uniform_float64(double* out, i64 count, const u64* key) {
  EACH(i, count) out[i] = (double)(random_bits(*key, i) >> 11) * 0x1p-53;
}

KERNEL uniform_int64(i64* out, i64 count, const u64* key) {
  EACH(i, count) out[i] = random_bits(*key, i) >> 1;
}
