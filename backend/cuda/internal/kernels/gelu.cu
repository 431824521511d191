// GELU or its tanh form, from type X to type Y. y may be x.

KERNEL gelu(Y* y, const X* x, i64 count) {
  EACH(vector, count / VECTOR) {
    auto given = load<VECTOR>(x + vector * VECTOR);
    Vector<float, VECTOR> result;
    EACH_OF(VECTOR, j) {
      float v = widen(given.at[j]), inner = (v * v * 0.044715f + 1) * v * 0.797884561f;
      float gate = !TANH ? erff(v * 0.707106781f) : sizeof(Y) == 2 ? fast_tanh(inner) : tanhf(inner);
      result.at[j] = v * 0.5f * (gate + 1);
    }
    store(y + vector * VECTOR, result);
  }
}
