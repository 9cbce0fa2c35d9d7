// A GoogleTest program that calls NCCL itself, and knows nothing of the pool.
//
//   nvcc -cudart shared -g collectives_test.cc -lnccl -lgtest -o collectives_test
//   vitest-nccl launch --nproc-per-node 2 -- ./collectives_test

#include <cuda_runtime.h>
#include <gtest/gtest.h>
#include <nccl.h>

#include <cstdlib>
#include <string>
#include <vector>

namespace {

constexpr size_t kCount = 1024;

int rank = 0;
int size = 1;
ncclComm_t world = nullptr;

class Collectives : public testing::Test {
 protected:
  void SetUp() override {
    const std::vector<float> own(kCount, static_cast<float>(rank + 1));
    ASSERT_EQ(cudaMalloc(&values, sizeof(float) * kCount), cudaSuccess);
    ASSERT_EQ(cudaMemcpy(values, own.data(), sizeof(float) * kCount, cudaMemcpyDefault),
              cudaSuccess);
  }

  void TearDown() override { cudaFree(values); }

  float last() const {
    float value = 0;
    cudaMemcpy(&value, values + kCount - 1, sizeof(float), cudaMemcpyDefault);
    return value;
  }

  float* values = nullptr;
};

TEST_F(Collectives, AllReduceSums) {
  ASSERT_EQ(ncclAllReduce(values, values, kCount, ncclFloat, ncclSum, world, nullptr), ncclSuccess);
  EXPECT_EQ(last(), size * (size + 1) / 2);
}

TEST_F(Collectives, BroadcastReachesASplit) {
  ncclComm_t reversed = nullptr;
  ASSERT_EQ(ncclCommSplit(world, 0, size - rank, &reversed, nullptr), ncclSuccess);
  ASSERT_EQ(ncclBroadcast(values, values, kCount, ncclFloat, 0, reversed, nullptr), ncclSuccess);
  EXPECT_EQ(last(), size);
  ncclCommDestroy(reversed);
}

std::string variable(const char* name) {
  if (const char* value = std::getenv(name)) return value;
  std::cerr << name << " is not set. Start this program as torchrun would.\n";
  std::exit(2);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  rank = std::stoi(variable("RANK"));
  size = std::stoi(variable("WORLD_SIZE"));
  // With this, every rank makes the same id, and none need be sent.
  setenv("NCCL_COMM_ID", (variable("MASTER_ADDR") + ":" + variable("MASTER_PORT")).c_str(), 1);
  ncclUniqueId id{};
  if (cudaSetDevice(std::stoi(variable("LOCAL_RANK"))) != cudaSuccess ||
      ncclGetUniqueId(&id) != ncclSuccess ||
      ncclCommInitRank(&world, size, id, rank) != ncclSuccess) {
    std::cerr << "The communicator could not be made.\n";
    return 2;
  }
  const int status = RUN_ALL_TESTS();
  ncclCommDestroy(world);
  return status;
}
