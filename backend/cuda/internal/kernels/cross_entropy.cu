// Cross-entropy, with a block for each row. Targets have been checked, but a bad
// one must still not be followed.

template <class Combine> DEVICE float across_block(Combine combine, float x) {
  __shared__ float of_warp[32];
  ACROSS_WARP(combine, x);
  __syncthreads();  // the last call's readers are done
  if (LANE == 0) of_warp[threadIdx.x / 32] = x;
  __syncthreads();
  x = of_warp[0];
  for (u32 warp = 1; warp < blockDim.x / 32; warp++) x = combine(x, of_warp[warp]);
  return x;
}

KERNEL cross_entropy(float* losses, float* log_sum_exp, const float* logits, const i64* targets, i64 rows, i64 classes, i64 ignored) {
  for (i64 row = blockIdx.x; row < rows; row += gridDim.x) {
    const float* x = logits + row * classes;
    float largest = NEGATIVE_INF, sum = 0;
    for (i64 i = threadIdx.x; i < classes; i += blockDim.x) largest = fmaxf(largest, x[i]);
    largest = across_block([](float a, float b) { return fmaxf(a, b); }, largest);
    for (i64 i = threadIdx.x; i < classes; i += blockDim.x) sum += expf(x[i] - largest);
    float log_sum = logf(across_block([](float a, float b) { return a + b; }, sum));
    if (threadIdx.x == 0) {
      i64 target = targets[row];
      log_sum_exp[row] = largest + log_sum;
      losses[row] = target == ignored || target < 0 || target >= classes ? 0 : largest - x[target] + log_sum;
    }
  }
}

// dlogits may be logits.
KERNEL cross_entropy_grad(float* dlogits, const float* logits, const i64* targets, const float* log_sum_exp, const float* dlosses, i64 rows, i64 classes, i64 ignored) {
  for (i64 row = blockIdx.x; row < rows; row += gridDim.x) {
    i64 target = targets[row];
    float shift = log_sum_exp[row], scale = dlosses[row];
    for (i64 i = threadIdx.x, at = row * classes + i; i < classes; i += blockDim.x, at += blockDim.x)
      dlogits[at] = target == ignored ? 0 : (expf(logits[at] - shift) - (i == target)) * scale;
  }
}
