#include "virtual_gpus/nvml_handles.h"

#include <cstdio>
#include <cstring>

#include "interposing/real.h"
#include "interposing/text.h"
#include "virtual_gpus/machine.h"

namespace pool::virtual_gpus {
namespace {

// Our handles point into zeros, where a function that is newer than the table finds no device.
std::array<Word, size_t{4} * kMostDevices> handles{};

// NVML's handles end with nvmlShutdown, so none is kept.
int findRealHandle(int gpu, Word* handle) {
  static RealFunction find{"nvmlDeviceGetHandleByUUID"};
  return find(realUuidOf(gpu).data(), handle);
}

int gpuOfOwnHandle(Word handle) {
  const Word gpu = (handle - reinterpret_cast<Word>(handles.data())) / sizeof(Word);
  return gpu < kMostDevices ? static_cast<int>(gpu) : -1;
}

}  // namespace

int giveHandle(int gpu, Word* handle) {
  if (gpu < 0 || gpu >= gpuCount()) return kNvmlInvalidArgument;
  const int result = findRealHandle(gpu, handle);
  if (result == 0 && placeOnRealGpu(gpu) > 0) *handle = reinterpret_cast<Word>(&handles[gpu]);
  return result;
}

int gpuOfHandle(Word handle) {
  if (const int own = gpuOfOwnHandle(handle); own >= 0) return own;
  for (int gpu = 0, count = gpuCount(); gpu < count; gpu++) {
    Word real = 0;
    if (findRealHandle(gpu, &real) == 0 && real == handle) return gpu;
  }
  return -1;
}

Word toRealHandle(Word handle) {
  const int gpu = gpuOfOwnHandle(handle);
  Word real = 0;
  if (gpu < 0) return handle;
  return findRealHandle(gpu, &real) == 0 ? real : 0;
}

int gpuOfUuid(const char* uuid) {
  const int gpu = findByUuid(uuid);
  return gpu >= 0 && isSame(uuidOf(gpu).data(), uuid) ? gpu : -1;
}

int gpuOfUuid(const NvmlUuid* uuid) {
  Name text{};
  if (uuid->type == kUuidAsText) {
    std::memcpy(text.data(), uuid->value.data(), uuid->value.size());
    return gpuOfUuid(text.data());
  }
  char* end = stpcpy(text.data(), "GPU");
  for (int index = 0; index < 16; index++) {
    const bool startsGroup = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    end += std::snprintf(end, 4, startsGroup ? "-%02x" : "%02x", uuid->value[index]);
  }
  return gpuOfUuid(text.data());
}

}  // namespace pool::virtual_gpus
