// Layer norm, or RMS norm, with a warp for each row. The parameters' gradients are reductions.

KERNEL layer_norm(float* y, float* means, float* rstds, const float* x, const float* weight, const float* bias, i64 rows, i64 width, double eps, i64 rms) {
  EACH_BY_WARP(row, rows) {
    const float* in = x + row * width;
    float sum = 0, squares = 0;
    for (i64 i = LANE; i < width && !rms; i += 32) sum += in[i];
    ACROSS_WARP(add, sum);
    float mean = sum / width;
    for (i64 i = LANE; i < width; i += 32) squares = fmaf(in[i] - mean, in[i] - mean, squares);
    ACROSS_WARP(add, squares);
    float rstd = 1 / sqrtf(squares / width + (float)eps);
    for (i64 i = LANE; i < width; i += 32) y[row * width + i] = fmaf((in[i] - mean) * rstd, weight[i], bias ? bias[i] : 0);
    if (LANE == 0) means[row] = mean, rstds[row] = rstd;
  }
}

// dx may be x or dy.
KERNEL layer_norm_grad(float* dx, const float* x, const float* weight, const float* means, const float* rstds, const float* dy, i64 rows, i64 width, i64 rms) {
  EACH_BY_WARP(row, rows) {
    float mean = means[row], rstd = rstds[row], offset = 0, slope = 0;
    for (i64 i = LANE, at = row * width + i; i < width; i += 32, at += 32) {
      if (!rms) offset += dy[at] * weight[i];
      slope = fmaf(dy[at] * weight[i], (x[at] - mean) * rstd, slope);
    }
    ACROSS_WARP(add, offset);
    ACROSS_WARP(add, slope);
    for (i64 i = LANE, at = row * width + i; i < width; i += 32, at += 32)
      dx[at] = (dy[at] * weight[i] - offset / width - (x[at] - mean) * rstd * (slope / width)) * rstd;
  }
}
