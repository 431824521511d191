// NCCL between the processes of one machine, through files in the folder that the id names.

#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "standin.h"

struct ncclComm {
  std::string folder;
  int size, rank, turn;
};

namespace {

thread_local int open_groups;
bool joined;

// Returns every process's bytes, and checks that they are making the same call.
std::vector<std::string> gather(ncclComm* comm, const std::string& call, const void* own, size_t bytes) {
  std::string prefix = comm->folder + "/" + std::to_string(comm->turn++) + "-", name = prefix + std::to_string(comm->rank);
  std::ofstream(name + ".part") << call << '\n' << std::string((const char*)own, bytes);
  std::filesystem::rename(name + ".part", name);
  std::vector<std::string> all;
  for (int rank = 0; rank < comm->size; rank++) {
    for (int naps = 0; access((prefix + std::to_string(rank)).c_str(), R_OK) != 0; naps++) REQUIRE(naps < 3000000 && usleep(100) <= 0);
    std::ifstream file(prefix + std::to_string(rank));
    std::string their_call;
    REQUIRE(std::getline(file, their_call) && their_call == call);
    REQUIRE(file.read(all.emplace_back(bytes, 0).data(), bytes));
  }
  return all;
}

template <class T> void sum(void* to, const std::vector<std::string>& all, size_t count) {
  for (size_t i = 0; i < count; i++) {
    T total = 0;
    for (auto& one : all) total += ((const T*)one.data())[i];
    ((T*)to)[i] = total;
  }
}

constexpr int EVERYONE = -1;

ncclResult_t collective(bool summing, const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm* comm, cudaStream_t stream) {
  REQUIRE(open_groups == 1 && root < comm->size && (summing || type == ncclUint8));
  REQUIRE(capture_epoch() == 0);  // NCCL wants all processes to capture a call or none, and they cannot know what the others do
  size_t bytes = count * (type == ncclUint8 ? 1 : type == ncclFloat32 ? 4 : 8);
  check_range(from, bytes), check_range(to, bytes);
  std::string call = std::to_string(summing) + " " + std::to_string(count) + " " + std::to_string(type) + " " + std::to_string(root);
  enqueue_aside(stream, [=] {
    auto all = gather(comm, call, from, bytes);
    if (!summing) memcpy(to, all[root].data(), bytes);
    else if (root != EVERYONE && root != comm->rank) memset(to, 0xff, bytes);
    else if (type == ncclFloat32) sum<float>(to, all, count);
    else if (type == ncclFloat64) sum<double>(to, all, count);
    else REQUIRE(type == ncclInt64), sum<long>(to, all, count);
  });
  return ncclSuccess;
}

}  // namespace

bool has_joined() { return joined; }

const char* ncclGetErrorString(ncclResult_t) { return "the stand-in failed"; }
ncclResult_t ncclGroupStart() { return open_groups++, ncclSuccess; }
ncclResult_t ncclGroupEnd() { return REQUIRE(open_groups-- > 0), ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  snprintf(id->internal, sizeof id->internal, "%s/nccl-XXXXXX", getenv("SCREE_CUDA_PATH"));
  return mkdtemp(id->internal) ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int count, ncclUniqueId* ids, ncclConfig_t*) {
  REQUIRE(count == 1 && rank < size);
  *comm = new ncclComm{ids->internal, size, rank};
  joined = true;
  int gpu = current_gpu();
  auto gpus = gather(*comm, "join", &gpu, sizeof gpu);
  for (int other = 0; other < rank; other++)
    if (gpus[other] == gpus[rank]) return ncclInvalidUsage;  // as the real one refuses a shared GPU
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return REQUIRE(op == ncclSum), collective(true, from, to, count, type, EVERYONE, comm, stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return REQUIRE(op == ncclSum), collective(true, from, to, count, type, root, comm, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm, cudaStream_t stream) {
  return collective(false, from, to, count, type, root, comm, stream);
}
