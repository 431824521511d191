// Cross-entropy of logits of type X, with a block for each row, and its gradient, of type Y.
// Targets have been checked, but a bad one must still not be followed.

constexpr int UNROLL = 2;
constexpr float CAP = SOFT_CAP;  // if not 0, each logit y stands for CAP·tanh(y/CAP)
constexpr float PER_CAP = 1 / (CAP == 0 ? 1 : CAP);

struct Logits {
  const X* data;
  const i64* targets;
  i64 classes, ignored;
  i64 stride;  // between rows, a multiple of VECTOR

  __device__ float capped(X logit) const { return CAP == 0 ? widen(logit) : CAP * tanhf(widen(logit) * PER_CAP); }

  __device__ i64 target() const { return targets[blockIdx.x]; }

  // Calls use with each of the thread's vectors and its place. Past the last class, logits are -Inf.
  template <class Use> __device__ void each(Use use) const {
    int spacing = blockDim.x * VECTOR, count = classes;
    for (int first = threadIdx.x * VECTOR; first < count; first += UNROLL * spacing) {
      Vector<X, VECTOR> loaded[UNROLL];
      EACH_OF(UNROLL, u) if (first + u * spacing < count) loaded[u] = load<VECTOR>(data + blockIdx.x * stride + first + u * spacing);
      EACH_OF(UNROLL, u) if (int i = first + u * spacing; i < count) {
        Vector<float, VECTOR> x;
        EACH_OF(VECTOR, j) x.at[j] = capped(loaded[u].at[j]);
        if (i + VECTOR > count) EACH_OF(VECTOR, j) x.at[j] = i + j < count ? x.at[j] : NEGATIVE_INF;
        use(x, i);
      }
    }
  }

  // Writes the row's loss, and returns its log-sum-exp. A thread scales its sum down as its largest logit grows.
  __device__ float score(float* losses) const {
    bool scored = target() != ignored && target() >= 0 && target() < classes;
    float chosen = scored && threadIdx.x == 0 ? capped(data[blockIdx.x * stride + target()]) : 0, own = NEGATIVE_INF, sum[1] = {};
    each([&](const Vector<float, VECTOR>& x, int) {
      float before = own;
      EACH_OF(VECTOR, j) own = fmaxf(own, x.at[j]);
      float shift = own == NEGATIVE_INF ? 0 : own;
      sum[0] *= exponential<X>(before - shift);
      EACH_OF(VECTOR, j) sum[0] += exponential<X>(x.at[j] - shift);
    });
    float largest[1] = {own};
    across_block([](float a, float b) { return fmaxf(a, b); }, largest);
    sum[0] *= expf(own - largest[0]);
    across_block(add<float>, sum);
    if (threadIdx.x == 0) losses[blockIdx.x] = scored ? largest[0] - chosen + logf(sum[0]) : 0;
    return largest[0] + logf(sum[0]);
  }

  // dlogits may be the logits.
  __device__ void differentiate(Y* dlogits, float log_sum_exp, float scale) const {
    int chosen = target();
    if (target() == ignored) {
      for (int i = threadIdx.x * VECTOR; i < classes; i += blockDim.x * VECTOR) store(dlogits + blockIdx.x * stride + i, Vector<float, VECTOR>{});
      return;
    }
    each([&](Vector<float, VECTOR> x, int i) {
      EACH_OF(VECTOR, j) {
        float tanh = CAP == 0 ? 0 : fmaxf(x.at[j] * PER_CAP, -1);
        x.at[j] = (exponential<X>(x.at[j] - log_sum_exp) - (chosen - i == j)) * scale * (1 - tanh * tanh);
      }
      store(dlogits + blockIdx.x * stride + i, x);
    });
  }
};

KERNEL_OF(1024, 1) cross_entropy(Logits logits, float* losses, float* log_sum_exp) {
  float total = logits.score(losses);
  if (threadIdx.x == 0) log_sum_exp[blockIdx.x] = total;
}

KERNEL_OF(1024, 1) cross_entropy_grad(Logits logits, Y* dlogits, const float* log_sum_exp, const float* dlosses) {
  logits.differentiate(dlogits, log_sum_exp[blockIdx.x], dlosses[blockIdx.x]);
}

// The second pass over a row finds it in the cache. dlogits may be null.
KERNEL_OF(1024, 1) cross_entropy_and_grad(Logits logits, float* losses, Y* dlogits, const float* scale) {
  float total = 0;
  if (logits.target() != logits.ignored) total = logits.score(losses);
  else if (threadIdx.x == 0) losses[blockIdx.x] = 0;
  if (dlogits) logits.differentiate(dlogits, total, *scale);
}
