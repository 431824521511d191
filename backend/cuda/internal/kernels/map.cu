// An elementwise program, as the generator gives it: Operands; load_inputs; and
// compute, which stores the results. A thread takes UNROLL vectors of VECTOR
// elements, and loads them all before it uses any.

struct Job {
  i64 first_block, count;
  Operands operands;
};

KERNEL map(const __grid_constant__ Batch<Job, JOBS> batch) {
  Job job = batch.of_block();
  i64 first = ((blockIdx.x - job.first_block) * UNROLL * blockDim.x + threadIdx.x) * VECTOR, spacing = blockDim.x * VECTOR;
  Inputs inputs[UNROLL];
  EACH_OF(UNROLL, u) if (first + u * spacing < job.count) inputs[u] = load_inputs(job.operands, first + u * spacing);
  EACH_OF(UNROLL, u) if (first + u * spacing < job.count) compute(job.operands, inputs[u], first + u * spacing);
}
