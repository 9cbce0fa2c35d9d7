// Records the calls in which a rank can wait for its peers before NCCL has logged anything.
// src/shared/protocol/process-events.ts has the type of these lines.

#include <dlfcn.h>

#include "probe/folder.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace pool::probe {
namespace {

constexpr int kSystemError = 2;

void* findIn(const char* file, const char* name) {
  void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* function = dlsym(library, name);
  dlclose(library);
  return function;
}

// Where the loader would have looked: among the global libraries, and then among the caller's own.
void* findReal(const char* name, const void* caller) {
  void* real = dlsym(RTLD_NEXT, name);
  Dl_info info{};
  if (real == nullptr && dladdr(caller, &info) != 0 && info.dli_fname[0] != '\0') {
    real = findIn(info.dli_fname, name);
  }
  return real != nullptr ? real : findIn("libnccl.so.2", name);
}

template <typename... Rest>
int callReal(const char* name, const void* caller, const char* reason, void* comm, Rest... rest) {
  void* real = findReal(name, caller);
  if (real == nullptr) return kSystemError;
  appendLine("events", "{\"type\":\"entered\",\"pid\":%d,\"reason\":\"%s\",\"address\":\"%p\"}\n",
             getpid(), reason, comm);
  return reinterpret_cast<int (*)(void*, Rest...)>(real)(comm, rest...);
}

}  // namespace
}  // namespace pool::probe

EXPORTED int ncclCommSplit(void* comm, int color, int key, void** child, void* config) {
  const int result = pool::probe::callReal("ncclCommSplit", __builtin_return_address(0), "split",
                                           comm, color, key, child, config);
  pool::probe::appendLine("events", "{\"type\":\"splitEnded\",\"pid\":%d}\n", getpid());
  return result;
}

EXPORTED int ncclCommFinalize(void* comm) {
  return pool::probe::callReal("ncclCommFinalize", __builtin_return_address(0), "destroy", comm);
}

EXPORTED int ncclCommDestroy(void* comm) {
  return pool::probe::callReal("ncclCommDestroy", __builtin_return_address(0), "destroy", comm);
}
