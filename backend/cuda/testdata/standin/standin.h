// A stand-in for the CUDA driver, NVRTC, cuBLASLt and NCCL, for tests on Linux x86-64
// with no GPU. It is built against NVIDIA's headers as one library with four names.
//
// It is stricter than a GPU: misuse that CUDA might forgive ends the process.

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

#include "block.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "stand-in: %s: %s is false\n", __func__, #condition), abort()))

inline long setting(const char* name, long otherwise) {
  const char* text = getenv(name);
  return text && *text ? atol(text) : otherwise;
}

// Guarded memory ends, but for alignment, at a page that faults.
char* allocate_guarded(size_t bytes, size_t alignment);
void free_guarded(char* memory);

// Ends the process unless the bytes lie within one allocation.
void check_range(const void* start, size_t bytes);
void check_context();

// Runs work now, or records it if the stream is being captured.
void enqueue(std::function<void()> work);

// What events need to know of the first stream. The epoch is 0 outside a capture.
CUstream first_stream();
long work_given();
long capture_epoch();
int current_gpu();
bool has_joined();

// Gives work to the second stream, which must have waited for all of the first.
void enqueue_aside(CUstream stream, std::function<void()> work);
void check_streams_joined();

void run_grid(Entry entry, unsigned blocks, unsigned threads, unsigned shared, const char* params);
