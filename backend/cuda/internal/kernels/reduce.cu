// One level of a reduction: folds chunks of the middle axis of
// [outer, length, inner] elements into [outer, chunks, inner]. Levels repeat
// until one chunk is left, so sums are trees and have one order.
//
// The elements are what compute returns, as in map.cu. The generator also defines
// Sum, the type to fold in; Out; COMBINE; and its NEUTRAL element.

constexpr int THREADS = 256;

struct Job {
  i64 first_block;
  Out* out;
  i64 results, length, inner, chunk, chunks;
  i64 lanes;  // the threads that share a chunk, a power of two
  Operands operands;
};

KERNEL reduce(const __grid_constant__ Batch<Job, JOBS> batch) {
  Job job = batch.of_block();
  // Neighbouring threads read neighbouring vectors: along a chunk if nothing is inside it, and otherwise across.
  bool along = job.inner == 1;
  int lanes = job.lanes, per_block = THREADS / lanes, lane = along ? threadIdx.x % lanes : threadIdx.x / per_block;
  i64 result = (blockIdx.x - job.first_block) * per_block;
  result = along ? result + threadIdx.x / lanes : (result + threadIdx.x % per_block) * VECTOR;
  i64 line = result / job.inner, start = line / job.chunks * job.length * job.inner + result % job.inner;
  i64 first = line % job.chunks * job.chunk, end = result < job.results ? minimum(first + job.chunk, job.length) : 0;
  int width = along ? VECTOR : 1, spacing = lanes * width;

  Vector<Sum, VECTOR> total = repeat<VECTOR>((Sum)NEUTRAL);
  for (i64 at = first + lane * width; at < end; at += UNROLL * spacing) {
    Inputs inputs[UNROLL];
    EACH_OF(UNROLL, u) if (at + u * spacing < end) inputs[u] = load_inputs(job.operands, start + (at + u * spacing) * job.inner);
    EACH_OF(UNROLL, u) if (at + u * spacing < end) {
      auto values = compute(job.operands, inputs[u], start + (at + u * spacing) * job.inner);
      EACH_OF(VECTOR, j) total.at[j] = COMBINE(total.at[j], (Sum)values.at[j]);
    }
  }
  EACH_OF(VECTOR - 1, j) if (along) total.at[0] = COMBINE(total.at[0], total.at[j + 1]);

  __shared__ Sum totals[VECTOR][THREADS];
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    EACH_OF(VECTOR, j) if (lane >= distance && lane < 2 * distance && (j == 0 || !along)) totals[j][threadIdx.x] = total.at[j];
    __syncthreads();
    int other = threadIdx.x + distance * (along ? 1 : per_block);
    EACH_OF(VECTOR, j) if (lane < distance && (j == 0 || !along)) total.at[j] = COMBINE(total.at[j], totals[j][other]);
  }
  EACH_OF(VECTOR, j) if (lane == 0 && result < job.results && (j == 0 || !along)) job.out[result + j] = As<Out>::of(total.at[j]);
}
