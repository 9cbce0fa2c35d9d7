#pragma once

// NVML's handles of the virtual GPUs. The first on a real GPU has NVML's own handle, so whatever
// finds a GPU by its bus, its serial number or its neighbours finds that one.

#include <array>

#include "virtual_gpus/call.h"

namespace pool::virtual_gpus {

constexpr int kNvmlInvalidArgument = 2;
constexpr int kP2pNotSupported = 5;
constexpr int kUuidAsText = 1;

struct NvmlUuid {
  unsigned version;
  int type;
  std::array<unsigned char, 41> value;
};

// Gives NVML's result.
int giveHandle(int gpu, Word* handle);

// The virtual GPU with this handle, or -1.
int gpuOfHandle(Word handle);

// A handle that is NVML's own stays as it is.
Word toRealHandle(Word handle);

// The virtual GPU with this whole UUID, or -1.
int gpuOfUuid(const char* uuid);
int gpuOfUuid(const NvmlUuid* uuid);

}  // namespace pool::virtual_gpus
