// Rotary positions, from type X to type Y. Each view is [batch, positions, heads, half],
// and shows the first half of each head. y may be x.

KERNEL rotary(View<Y> y, View<const X> x, View<const float> cos, View<const float> sin, i64 count, i64 half, double direction) {
  EACH(vector, count / VECTOR) {
    i64 i = vector * VECTOR;
    const X* from = &x[i];
    auto first = load<VECTOR>(from), second = load<VECTOR>(from + half);
    auto c = load<VECTOR>(&cos[i]), s = load<VECTOR>(&sin[i]);
    Vector<float, VECTOR> turned[2];
    EACH_OF(VECTOR, j) {
      float a = widen(first.at[j]), b = widen(second.at[j]), sine = s.at[j] * (float)direction;
      turned[0].at[j] = a * c.at[j] - b * sine, turned[1].at[j] = b * c.at[j] + a * sine;
    }
    Y* to = &y[i];
    store(to, turned[0]), store(to + half, turned[1]);
  }
}
