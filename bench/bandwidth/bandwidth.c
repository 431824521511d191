// Prints how fast all cores together can read memory, in GB/s: the best of several
// passes over huge pages, with each core reading one, two, four or eight streams.

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// Halves fit AVX2's registers, where a whole line would be summed through memory.
typedef long half __attribute__((vector_size(32)));
typedef struct { half low, high; } line;

int main(void) {
  const size_t bytes = 1 << 29, lines = bytes / sizeof(line);
  line* memory = aligned_alloc(2 << 20, bytes);
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  memset(memory, 1, bytes);
  double best = 0;
  long total = 0;
  for (int pass = 0; pass < 24; pass++) {
    size_t part = lines >> pass % 4;
    double start = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
    {
      half sum = {0};
#pragma omp for
      for (size_t i = 0; i < part; i++)
        for (size_t at = i; at < lines; at += part) sum += memory[at].low + memory[at].high;
      for (int i = 0; i < 4; i++) total += sum[i];
    }
    double rate = bytes / (omp_get_wtime() - start) / 1e9;
    best = rate > best ? rate : best;
  }
  printf("%f\n", best);
  return total == 0;
}
