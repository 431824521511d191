// Layer norm, or RMS norm. A block takes a row at a time and holds it in registers,
// HELD vectors to a thread. X and Y are the types of the input and the result.

#define EACH_HELD(h, column) UNROLLED for (int h = 0, column = threadIdx.x * VECTOR; h < HELD; h++, column += blockDim.x * VECTOR) if (column < width)
typedef Vector<float, VECTOR> Floats;

#if !GRADIENT

KERNEL_OF(512, 1) layer_norm(Y* y, float* means, float* rstds, const X* x, const float* weight, const float* bias, i64 width, double eps, i64 rms) {
  i64 start = blockIdx.x * width;
  Vector<X, VECTOR> row[HELD];
  EACH_HELD(h, column) row[h] = load<VECTOR>(x + start + column);
  float sum[1] = {}, squares[1] = {};
  if (!rms) {
    EACH_HELD(h, column) EACH_OF(VECTOR, j) sum[0] += widen(row[h].at[j]);
    across_block(add<float>, sum);
  }
  float mean = sum[0] / width;
  EACH_HELD(h, column) EACH_OF(VECTOR, j) squares[0] = fmaf(widen(row[h].at[j]) - mean, widen(row[h].at[j]) - mean, squares[0]);
  across_block(add<float>, squares);
  float rstd = 1 / sqrtf(squares[0] / width + (float)eps);
  EACH_HELD(h, column) {
    Floats scale = load<VECTOR>(weight + column), result = bias ? load<VECTOR>(bias + column) : Floats{};
    EACH_OF(VECTOR, j) result.at[j] = fmaf((widen(row[h].at[j]) - mean) * rstd, scale.at[j], result.at[j]);
    store(y + start + column, result);
  }
  if (threadIdx.x == 0) means[blockIdx.x] = mean, rstds[blockIdx.x] = rstd;
}

#else

// The input's gradient goes to an epilogue, which is generated as in map.cu and may write over
// x or dy. Each block writes one row of the sums over its rows, where a pointer is not null:
// of the parameters' gradients, and of what the epilogue returns.
KERNEL_OF(512, 1) layer_norm_grad(float* dweights, float* dbiases, float* sums, const X* x, const float* weight, const float* means, const float* rstds,
                                  const Y* dy, i64 rows, i64 width, i64 rms, Operands epilogue) {
  Floats scale[HELD], dweight[HELD] = {}, dbias[HELD] = {}, sum[HELD] = {};
  EACH_HELD(h, column) scale[h] = load<VECTOR>(weight + column);
  for (i64 row = blockIdx.x; row < rows; row += gridDim.x) {
    Vector<X, VECTOR> input[HELD];
    Vector<Y, VECTOR> grad[HELD];
    Inputs others[HELD];
    EACH_HELD(h, column) {
      i64 i = row * width + column;
      input[h] = load<VECTOR>(x + i), grad[h] = load<VECTOR>(dy + i), others[h] = load_inputs(epilogue, i);
    }
    float mean = means[row], rstd = rstds[row], totals[2] = {};
    EACH_HELD(h, column) EACH_OF(VECTOR, j) {
      float unit = (widen(input[h].at[j]) - mean) * rstd, g = widen(grad[h].at[j]);
      if (PARAMETERS) dweight[h].at[j] = fmaf(g, unit, dweight[h].at[j]), dbias[h].at[j] += g;
      totals[0] += g * scale[h].at[j];
      totals[1] = fmaf(g * scale[h].at[j], unit, totals[1]);
    }
    across_block(add<float>, totals);
    float offset = rms ? 0 : totals[0] / width, slope = totals[1] / width;
    EACH_HELD(h, column) {
      Floats dx;
      EACH_OF(VECTOR, j) dx.at[j] = (widen(grad[h].at[j]) * scale[h].at[j] - offset - (widen(input[h].at[j]) - mean) * rstd * slope) * rstd;
      auto values = compute(epilogue, others[h], row * width + column, dx);
      EACH_OF(VECTOR, j) if (SUMS) sum[h].at[j] += values.at[j];
    }
  }
  EACH_HELD(h, column) {
    if (PARAMETERS && dweights) store(dweights + blockIdx.x * width + column, dweight[h]);
    if (PARAMETERS && dbiases) store(dbiases + blockIdx.x * width + column, dbias[h]);
    if (SUMS) store(sums + blockIdx.x * width + column, sum[h]);
  }
}

#endif
