#pragma once

// The virtual GPUs of the machine, as NVML numbers them, whatever CUDA_VISIBLE_DEVICES says.
//
// VITEST_NCCL_VIRTUAL_DEVICES lists the real GPU of each, as in "GPU-a,GPU-a,GPU-b". The first on a
// real GPU has that GPU's UUID, and each later one differs from it in the first byte.

#include <array>

namespace pool::virtual_gpus {

// The largest world.
constexpr int kMostDevices = 256;

// A UUID as text, or a number.
using Name = std::array<char, 64>;

char* readVariable(const char* name);

// Gives false past the end of the list, whose entries are separated by commas.
bool readEntry(const char* list, int index, Name& entry);

// After this call the list is not read from the environment, which a setenv may be moving.
void settleGpuList();

bool hasVirtualGpus();
int gpuCount();
Name realUuidOf(int gpu);
Name uuidOf(int gpu);

// How many earlier virtual GPUs lie on the same real one. The first byte of its UUID is XORed with
// this.
int placeOnRealGpu(int gpu);

// The first virtual GPU whose UUID starts so, or -1.
int findByUuid(const char* start);

}  // namespace pool::virtual_gpus
