// The environment itself stays as it is, so children inherit the virtual list and not the real one.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "interposing/text.h"
#include "virtual_gpus/callers.h"
#include "virtual_gpus/devices.h"
#include "virtual_gpus/machine.h"

using namespace pool;
using namespace pool::virtual_gpus;

namespace {

// Each process poses as a node of its own, which is how NCCL lets several share a GPU.
char* ownHostId(const char* inherited) {
  static thread_local Name id{};
  std::snprintf(id.data(), id.size(), "%d-%s", getpid(), inherited);
  return id.data();
}

}  // namespace

extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  char* value = readVariable(name);
  const bool isHostId = value != nullptr && isSame(name, "NCCL_HOSTID");
  if (!(isHostId || isSame(name, "CUDA_VISIBLE_DEVICES")) || !hasVirtualGpus()) return value;
  if (isHostId) return ownHostId(value);
  return isDriver(__builtin_return_address(0)) ? realVisibleList() : value;
}
