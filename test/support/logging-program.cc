// Writes to NCCL's log what NCCL would, as one rank of a C++ program, and moves no data.
// Its arguments: what rank 1 does wrong, and how many right calls come first.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" int ncclCommSplit(void* comm, int color, int key, void** child, void* config);
extern "C" int ncclCommDestroy(void* comm);

namespace {

std::FILE* file = nullptr;

void logAllReduce(const char* communicator, int count, int op) {
  std::fprintf(file,
               "vm:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count %d "
               "datatype 7 op %d root 0 comm %s [nranks=2] stream (nil)\n",
               count, op, communicator);
}

void logInit(const char* call, int rank, const char* rest) {
  for (const char* edge : {"START", "COMPLETE"}) {
    std::fprintf(file,
                 "vm:1:1 [0] NCCL INFO %s rank %d nranks 2 cudaDev 0 nvmlDev 0 busId 60 %s - "
                 "Init %s\n",
                 call, rank, rest, edge);
  }
}

void waitForStream() { pause(); }

}  // namespace

int main(int count, char** words) {
  const int rank = std::atoi(std::getenv("RANK"));
  const std::string fault = words[1];
  const auto does = [&](const char* name) { return rank == 1 && fault == name; };
  std::string path = std::getenv("NCCL_DEBUG_FILE");
  file = std::fopen(path.replace(path.find("%p"), 2, std::to_string(getpid())).c_str(), "w");
  logInit("ncclCommInitRank comm 0xa", rank, "commId 0x1234");
  logInit("ncclCommSplit comm 0xb", 1 - rank, "parent 0xa splitCount 1 color 0 key 0");
  for (long call = 0; count > 2 && call < std::atol(words[2]); call++) logAllReduce("0xa", 4, 0);
  std::fflush(file);

  if (does("segfault") || does("crash-alone")) *static_cast<volatile int*>(nullptr) = 1;
  if (does("missing") || does("aborts")) return 0;
  if (does("splits")) ncclCommSplit(reinterpret_cast<void*>(0xa), 0, 0, nullptr, nullptr);
  if (does("destroys")) ncclCommDestroy(reinterpret_cast<void*>(0xa));
  logAllReduce(fault == "split" ? "0xb" : "0xa", does("count") ? 2 : 4, does("split") ? 2 : 0);
  std::fflush(file);
  // From NCCL 2.30.3 on, this line belongs to the subsystem DESTROY.
  if (fault == "aborts") {
    if (std::string(std::getenv("NCCL_DEBUG_SUBSYS")).find("DESTROY") != std::string::npos) {
      std::fputs("vm:1:1 [0] NCCL INFO comm 0xa rank 0 nRanks 2 cudaDev 0 - Abort START\n", file);
    }
    return 0;
  }
  if (fault != "none" && fault != "split" && fault != "crash-alone") waitForStream();
}
