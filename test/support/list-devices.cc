// Prints, as JSON, what a program learns of its devices from the CUDA runtime. Then it runs its
// argument, if it has one, and fails if that does.

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <thread>

extern "C" {
int cudaGetDeviceCount(int* count);
int cudaSetDevice(int device);
int cudaGetDevice(int* device);
int cudaGetDeviceProperties(char* properties, int device);
int cudaDeviceCanAccessPeer(int* value, int device, int peer);
}

namespace {

const char* variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

}  // namespace

int main(int, char** arguments) {
  int count = 0;
  cudaGetDeviceCount(&count);
  std::printf(R"({"devices":[)");
  for (int device = 0; device < count; device++) {
    std::array<char, 1024> properties{};
    int current = -1;
    int isPeer = -1;
    if (const int error = cudaSetDevice(device)) {
      std::fprintf(stderr, "cudaSetDevice: error %d\n", error);
      return 1;
    }
    cudaGetDevice(&current);
    cudaGetDeviceProperties(properties.data(), device);
    cudaDeviceCanAccessPeer(&isPeer, 0, device);
    std::printf(R"(%s{"current":%d,"gpu":"%.6s","isPeerOfFirst":%d})", device > 0 ? "," : "",
                current, properties.data(), isPeer);
  }
  int inNewThread = -1;
  std::thread([&] { cudaGetDevice(&inNewThread); }).join();
  // Counted from this program, the next one is the first that was preloaded.
  Dl_info next{};
  dladdr(dlsym(RTLD_NEXT, "cudaSetDevice"), &next);
  std::printf(R"(],"pastTheLast":%d,"inNewThread":%d,"next":"%s","localRank":"%s","hostId":"%s"})"
              "\n",
              cudaSetDevice(count), inNewThread, next.dli_fname, variable("LOCAL_RANK"),
              variable("NCCL_HOSTID"));
  std::fflush(stdout);
  return arguments[1] != nullptr && std::system(arguments[1]) != 0 ? 1 : 0;
}
