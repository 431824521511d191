// The driver: GPUs that are all alike, whose first stream runs work as soon as it is given.

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "standin.h"

struct CUgraph_st { std::vector<std::function<void()>> work; };
struct CUgraphExec_st : CUgraph_st {};
struct CUfunc_st {
  Entry entry;
  unsigned shared_limit = 48 << 10;
};

namespace {

constexpr size_t PAGE = 4096, SHARED_LIMIT = 163 << 10;
std::recursive_mutex lock;
std::map<char*, size_t> allocations;
size_t allocated;
thread_local CUcontext current;
thread_local CUgraph capturing;
thread_local long given, captures;
char contexts[64];
std::vector<std::pair<void*, std::string>> downloads;
long counts[5];
enum { KERNELS, GRAPHS, BYTES_IN, BYTES_OUT, WAITS };

size_t mapped(size_t bytes) { return (bytes + 256 + PAGE - 1) / PAGE * PAGE + 2 * PAGE; }
size_t free_memory() { return setting("STANDIN_MEMORY", 4l << 30); }  // beside what earlier tests hold

CUresult outside_capture() {
  check_context();
  REQUIRE(!capturing);
  return CUDA_SUCCESS;
}

}  // namespace

char* allocate_guarded(size_t bytes, size_t alignment) {
  size_t size = mapped(bytes);
  char* region = (char*)mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(region != MAP_FAILED && mprotect(region + PAGE, size - 2 * PAGE, PROT_READ | PROT_WRITE) == 0);
  memset(region + PAGE, 0xff, size - 2 * PAGE);  // NaN, and a canary before the start
  char* memory = region + ((size - PAGE - bytes) & -alignment);
  std::lock_guard hold(lock);
  allocations[memory] = bytes;
  allocated += bytes;
  return memory;
}

void free_guarded(char* memory) {
  std::lock_guard hold(lock);
  REQUIRE(allocations.count(memory));
  size_t bytes = allocations[memory], size = mapped(bytes);
  char* region = (char*)(((size_t)memory + bytes + PAGE - 1) & -PAGE) + PAGE - size;
  for (char* canary = region + PAGE; canary < memory; canary++) REQUIRE(*canary == (char)0xff);
  munmap(region, size);
  allocations.erase(memory);
  allocated -= bytes;
}

void check_range(const void* start, size_t bytes) {
  std::lock_guard hold(lock);
  auto after = allocations.upper_bound((char*)start);
  REQUIRE(after != allocations.begin());
  auto [base, size] = *--after;
  REQUIRE((char*)start + bytes <= base + size);
}

void check_context() { REQUIRE(current); }

CUstream first_stream() { return (CUstream)&lock; }
long work_given() { return given; }
long capture_epoch() { return capturing ? captures : 0; }
int current_gpu() { return check_context(), (char*)current - contexts; }

void enqueue(std::function<void()> work) {
  check_context();
  given++;
  if (capturing) return capturing->work.push_back(work);
  std::lock_guard hold(lock);
  work();
}

// Returns and clears a count, for tests.
extern "C" long standin_count(int which) { return std::exchange(counts[which], 0); }

CUresult cuInit(unsigned) {
  REQUIRE(dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL));  // for the kernels
  return (CUresult)setting("STANDIN_INIT", CUDA_SUCCESS);
}

CUresult cuDriverGetVersion(int* version) { return *version = setting("STANDIN_VERSION", CUDA_VERSION), CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "the stand-in failed", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = setting("STANDIN_GPUS", 1), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int size, CUdevice) { return strncpy(name, "stand-in", size), CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return *context = (CUcontext)&contexts[device], CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }

CUresult cuStreamSynchronize(CUstream) {
  std::lock_guard hold(lock);
  for (auto& [dst, bytes] : std::exchange(downloads, {})) memcpy(dst, bytes.data(), bytes.size());
  return counts[WAITS]++, check_streams_joined(), outside_capture();
}

// A device makes its second stream just after it has joined NCCL.
CUresult cuStreamCreate(CUstream* stream, unsigned) { return *stream = has_joined() ? (CUstream)counts : first_stream(), outside_capture(); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = setting("STANDIN_MAJOR", 8), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = setting("STANDIN_MINOR", 0), CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 2, CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = setting("STANDIN_SHARED", SHARED_LIMIT), CUDA_SUCCESS;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *free = free_memory(), *total = *free + allocated;
  return outside_capture();
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  REQUIRE(bytes > 0);
  if (bytes > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = (CUdeviceptr)allocate_guarded(bytes, 256);
  return outside_capture();
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) { return *pointer = aligned_alloc(PAGE, mapped(bytes)), outside_capture(); }
CUresult cuMemFree(CUdeviceptr address) { return free_guarded((char*)address), outside_capture(); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void* src, size_t bytes, CUstream) {
  check_range((void*)dst, bytes);
  memcpy((void*)dst, src, bytes);
  return counts[BYTES_IN] += bytes, outside_capture();
}

CUresult cuMemcpyDtoHAsync(void* dst, CUdeviceptr src, size_t bytes, CUstream) {
  check_range((void*)src, bytes);
  std::lock_guard hold(lock);
  memset(dst, 0xff, bytes);  // until the host waits
  downloads.emplace_back(dst, std::string((char*)src, bytes));
  return counts[BYTES_OUT] += bytes, outside_capture();
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream) {
  check_range((void*)dst, bytes), check_range((void*)src, bytes);
  enqueue([=] { memcpy((void*)dst, (void*)src, bytes); });
  return CUDA_SUCCESS;
}

// A "cubin" is the path of a shared library.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  *module = (CUmodule)dlopen((const char*)image, RTLD_NOW);
  return *module ? outside_capture() : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  static std::map<void*, CUfunc_st> functions;
  void* entry = dlsym(module, (std::string("enter_") + name).c_str());
  std::lock_guard hold(lock);
  *function = &functions[entry];
  (*function)->entry = (Entry)entry;
  return entry ? outside_capture() : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= setting("STANDIN_SHARED", SHARED_LIMIT));
  return function->shared_limit = value, outside_capture();
}

CUresult cuLaunchKernel(CUfunction f, unsigned blocks, unsigned gridY, unsigned gridZ, unsigned threads, unsigned blockY, unsigned blockZ,
                        unsigned shared, CUstream, void** params, void** extra) {
  REQUIRE(blocks > 0 && blocks < 1u << 31 && threads > 0 && threads <= 1024 && threads % 32 == 0 && gridY * gridZ * blockY * blockZ == 1);
  REQUIRE(!params && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END);
  std::string words((char*)extra[1], *(size_t*)extra[3]);
  REQUIRE(shared <= f->shared_limit && words.size() <= 4096);
  counts[KERNELS]++;
  enqueue([=] {
    REQUIRE(f->entry(nullptr, nullptr) == (long)words.size());
    run_grid(f->entry, blocks, threads, shared, words.data());
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream, CUstreamCaptureMode mode) {
  REQUIRE(outside_capture() == CUDA_SUCCESS && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  return captures++, capturing = new CUgraph_st, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream, CUgraph* graph) {
  REQUIRE(capturing);  // on the thread that began it
  check_streams_joined();
  return *graph = std::exchange(capturing, nullptr), CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return *executable = new CUgraphExec_st{*graph}, outside_capture();
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  for (auto& work : executable->work) enqueue(work);
  return counts[GRAPHS]++, outside_capture();
}

CUresult cuGraphDestroy(CUgraph graph) { return delete graph, CUDA_SUCCESS; }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return delete executable, CUDA_SUCCESS; }
