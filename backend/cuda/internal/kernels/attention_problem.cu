// Which keys a query sees, and what its scores are. The generator defines the
// flags MASKED, BIASED, SEGMENTED, CAPPED and DROPPING.

// With RAW, scores stay dot products, and the scale joins the exponential's own multiplication.
constexpr bool RAW = sizeof(Element) == 2 && !CAPPED && !BIASED;

struct Span {
  int first, end;
};

struct Problem {
  Heads<const Element> q, k, v;
  const i64* offset;
  const u64* seed;
  View<const bool> mask;
  View<const float> bias;
  const i64* segments;
  i64 causal, window;
  double scale, soft_cap, dropout;

  // How many heads of queries share one of keys.
  __device__ int sharing() const { return (int)q.heads / (int)k.heads; }

  // Narrows `others` positions to those from `before` one's own to `after` it, and to its segment.
  __device__ Span reach(int head, int own, i64 before, i64 after, i64 others) const {
    Span s = {(int)minimum(maximum(own - before, 0ll), others), (int)maximum(minimum(own + after + 1, others), 0ll)};
    if (!SEGMENTED) return s;
    const i64* numbers = segments + head / (int)q.heads * q.rows;
    i64 number = numbers[own];
    int first = own, last = own;
    for (int step = 1 << (31 - __clz((int)others)); step > 0; step /= 2) {  // two binary searches, side by side
      bool earlier = first - step >= s.first && numbers[first - step] == number, later = last + step < s.end && numbers[last + step] == number;
      first -= earlier * step, last += later * step;
    }
    return {first, last + 1};
  }

  // A query sees the keys from this far behind its own number, to this far ahead.
  __device__ i64 behind() const { return window ? window - 1 - *offset : q.rows; }
  __device__ i64 ahead() const { return causal ? *offset : window ? window - 1 + *offset : k.rows; }

  // Neither end of these spans ever moves back from one position to the next.
  __device__ Span keys_for(int head, int query) const { return reach(head, query, behind(), ahead(), k.rows); }
  __device__ Span queries_for(int head, int key) const { return reach(head, key, ahead(), behind(), q.rows); }

  __device__ i64 number(int head, int query, int key) const { return (head * q.rows + query) * k.rows + key; }
  __device__ bool hides(i64 number) const { return (MASKED && !mask[number]) || (BIASED && bias[number] == NEGATIVE_INF); }

  // Turns a dot product into a score, and gives the slope of the cap.
  __device__ float score(float dot, i64 number, float& slope) const {
    float score = RAW ? dot : dot * (float)scale;
    slope = 1;
    if (CAPPED) {
      float t = tanhf(score / (float)soft_cap);
      score = t * (float)soft_cap, slope = 1 - t * t;
    }
    return BIASED ? score + bias[number] : score;
  }

  // A shift is what is taken from a row's scores before the exponential, in the units of that.
  __device__ float shift_of_score(float score) const { return RAW ? score * ((float)scale * LOG2_E) : score; }
  __device__ float shift_of_log(float log) const { return RAW ? log * LOG2_E : log; }
  __device__ float log_of_shift(float shift) const { return RAW ? shift * LN_2 : shift; }
  __device__ float weight(float score, float shift) const {
    return RAW ? fast_exp2(fmaf(score, (float)scale * LOG2_E, -shift)) : exponential<Element>(score - shift);
  }

  // What dropout multiplies a weight by.
  __device__ float kept(i64 number) const {
    if (!DROPPING) return 1;
    return random_float(*seed, number) < (float)dropout ? 0 : 1 / (1 - (float)dropout);
  }
};
