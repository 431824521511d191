// Runs a block's threads as coroutines. Each warp runs as far ahead of the others
// as barriers let it, so a missing one gives wrong results.

#include <cstring>

#include "standin.h"

extern "C" void switch_stack(void** save, void* resume);
asm(R"(
.text
.hidden switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace {

enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };

constexpr unsigned MAX_THREADS = 1024, STACK = (32 << 10) + 64;
alignas(16) char stacks[MAX_THREADS][STACK];
void *suspended[MAX_THREADS], *scheduler;
State states[MAX_THREADS];
Block block;
Entry entry;
const char* params;

void yield(State state) {
  states[block.thread.x] = state;
  switch_stack(&suspended[block.thread.x], scheduler);
}

void thread_main() {
  entry(&block, params);
  yield(DONE);
}

// Returns when every lane is done or at a block barrier.
void run_warp(unsigned first) {
  for (;;) {
    int waiting = 0;
    for (unsigned i = first; i < first + 32; i++) {
      block.thread.x = i;
      if (states[i] == READY) switch_stack(&scheduler, suspended[i]);
      waiting += states[i] == AT_WARP_BARRIER;
    }
    if (waiting == 0) return;
    REQUIRE(waiting == 32);
    for (unsigned i = first; i < first + 32; i++) states[i] = READY;
  }
}

void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; i++) {
    void** top = (void**)(stacks[i] + STACK);
    top[-2] = (void*)thread_main;
    suspended[i] = top - 8;
    states[i] = READY;
  }
  for (;;) {
    unsigned waiting = 0;
    for (unsigned first = 0; first < threads; first += 32) run_warp(first);
    for (unsigned i = 0; i < threads; i++) waiting += states[i] == AT_BLOCK_BARRIER;
    if (waiting == 0) return;
    REQUIRE(waiting == threads);
    for (unsigned i = 0; i < threads; i++) states[i] = READY;
  }
}

}  // namespace

void run_grid(Entry kernel, unsigned blocks, unsigned threads, unsigned shared, const char* words) {
  entry = kernel, params = words;
  block.blocks.x = blocks, block.threads.x = threads;
  block.sync_block = [] { yield(AT_BLOCK_BARRIER); };
  block.sync_warp = [] { yield(AT_WARP_BARRIER); };
  block.from_half = [](unsigned short bits) { return (float)__builtin_bit_cast(_Float16, bits); };
  block.to_half = [](float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); };
  block.wrong_tensor_cores = setting("STANDIN_WRONG_TENSOR_CORES", 0);
  block.shared = shared ? allocate_guarded(shared, 16) : nullptr;
  for (block.block.x = blocks; block.block.x-- > 0;) {  // a GPU promises no order
    if (shared) memset(block.shared, 0xff, shared);
    run_block(threads);
  }
  if (shared) free_guarded(block.shared);
}
