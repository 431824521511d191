// Prints the GFLOP/s of multiply-adds that never leave the registers, on all cores.
//
//   cc -O2 -march=native -ffp-contract=fast -fopenmp peak.c

#include <omp.h>
#include <stdio.h>

#if defined __AVX512F__
enum { LANES = 16, CHAINS = 24 };
#elif defined __AVX2__
enum { LANES = 8, CHAINS = 12 };
#else
enum { LANES = 4, CHAINS = 24 };
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));
volatile vector source, sink;

int main(void) {
  const long turns = 400000000;
  double start = omp_get_wtime();
#pragma omp parallel
  {
    vector factor = source, term = source, chains[CHAINS];
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) chains[i] = source;
    for (long turn = 0; turn < turns; turn++)
#pragma GCC unroll 24
      for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + term;
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) sink = chains[i];
  }
  printf("%f\n", 2e-9 * LANES * CHAINS * turns * omp_get_max_threads() / (omp_get_wtime() - start));
}
