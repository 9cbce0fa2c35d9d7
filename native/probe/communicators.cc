// Records the calls in which a rank can wait for its peers before NCCL has logged anything, and
// what NCCL's log leaves out.
// src/shared/protocol/process-events.ts has the type of these lines.

#include "probe/folder.h"
#include "probe/interpose.h"

namespace pool::probe {
namespace {

constexpr int kSystemError = 2;

void* findReal(const char* name, const void* caller) {
  void* real = findFor(caller, name);
  return real != nullptr ? real : findIn("libnccl.so.2", name);
}

template <typename... Rest>
int callReal(const char* name, const void* caller, const char* reason, void* comm, Rest... rest) {
  void* real = findReal(name, caller);
  if (real == nullptr) return kSystemError;
  appendEvent(R"({"type":"entered","pid":%d,"reason":"%s","address":"%p"})", getpid(), reason,
              comm);
  return reinterpret_cast<int (*)(void*, Rest...)>(real)(comm, rest...);
}

// NCCL's log does not say which ranks a shrink leaves out, and only they tell it from another.
void noteShrink(void* comm, const int* excluded, int count) {
  const int file = openFile("shrinks.%d", getpid());
  if (file < 0) return;
  dprintf(file, "%p", comm);
  for (int index = 0; excluded != nullptr && index < count; index++) {
    dprintf(file, " %d", excluded[index]);
  }
  dprintf(file, "\n");
  close(file);
}

}  // namespace
}  // namespace pool::probe

EXPORTED int ncclCommSplit(void* comm, int color, int key, void** child, void* config) {
  const int result = pool::probe::callReal("ncclCommSplit", __builtin_return_address(0), "split",
                                           comm, color, key, child, config);
  pool::probe::appendEvent(R"({"type":"splitEnded","pid":%d})", getpid());
  return result;
}

EXPORTED int ncclCommShrink(void* comm, int* excluded, int count, void** child, void* config,
                            int flags) {
  void* real = pool::probe::findReal("ncclCommShrink", __builtin_return_address(0));
  if (real == nullptr) return pool::probe::kSystemError;
  pool::probe::noteShrink(comm, excluded, count);
  return reinterpret_cast<decltype(&ncclCommShrink)>(real)(comm, excluded, count, child, config,
                                                           flags);
}

EXPORTED int ncclCommFinalize(void* comm) {
  return pool::probe::callReal("ncclCommFinalize", __builtin_return_address(0), "destroy", comm);
}

EXPORTED int ncclCommDestroy(void* comm) {
  return pool::probe::callReal("ncclCommDestroy", __builtin_return_address(0), "destroy", comm);
}
