// Three ranks on real NCCL. `shrink` leaves out rank 2 and then rank 0, and all-reduces on both
// children. `abort` has rank 0 abort an all-reduce that its peers never make.

#include <cuda_runtime.h>
#include <nccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#define CHECK(call) \
  if ((call) != 0) std::exit(std::printf("%s failed\n", #call))

namespace {

void waitFor(const char* file) {
  while (access(file, F_OK) != 0) usleep(10000);
}

ncclComm_t join(int rank) {
  ncclUniqueId id;
  if (rank == 0) {
    CHECK(ncclGetUniqueId(&id));
    std::ofstream("id.part").write(id.internal, sizeof id);
    CHECK(std::rename("id.part", "id"));
  }
  waitFor("id");
  std::ifstream("id").read(id.internal, sizeof id);
  ncclComm_t world = nullptr;
  CHECK(ncclCommInitRank(&world, 3, id, rank));
  return world;
}

}  // namespace

int main(int /*count*/, char** words) {
  const int rank = std::atoi(std::getenv("RANK"));
  CHECK(cudaSetDevice(std::atoi(std::getenv("LOCAL_RANK"))));
  void* values = nullptr;
  CHECK(cudaMalloc(&values, 64));
  ncclComm_t world = join(rank);
  CHECK(ncclAllReduce(values, values, 4, ncclFloat, ncclSum, world, nullptr));
  CHECK(cudaDeviceSynchronize());

  if (std::string(words[1]) == "abort") {
    // An abort would also cut off a peer that is still in the first call.
    std::ofstream("done-" + std::to_string(rank));
    for (const char* file : {"done-0", "done-1", "done-2"}) waitFor(file);
    if (rank == 0) CHECK(ncclAllReduce(values, values, 4, ncclFloat, ncclSum, world, nullptr));
    if (rank == 0) std::ofstream("called");
    waitFor("called");
    CHECK(ncclCommAbort(world));
    return 0;
  }
  for (int excluded : {2, 0}) {
    if (rank == excluded) continue;
    ncclComm_t child = nullptr;
    CHECK(ncclCommShrink(world, &excluded, 1, &child, nullptr, NCCL_SHRINK_DEFAULT));
    CHECK(ncclAllReduce(values, values, 2 + excluded, ncclFloat, ncclSum, child, nullptr));
    CHECK(cudaDeviceSynchronize());
    CHECK(ncclCommDestroy(child));
  }
  CHECK(ncclAllReduce(values, values, 4, ncclFloat, ncclSum, world, nullptr));
  CHECK(cudaDeviceSynchronize());
  CHECK(ncclCommDestroy(world));
}
