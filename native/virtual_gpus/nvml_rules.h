#pragma once

// The rules for NVML's arguments and results.

#include <cstring>

#include "virtual_gpus/call.h"
#include "virtual_gpus/machine.h"
#include "virtual_gpus/nvml_handles.h"

namespace pool::virtual_gpus {

template <int kAt>
int handle(const Call& call) {
  return call.with(kAt, toRealHandle(call.words[kAt])).proceed();
}

template <int kAt>
int countsGpus(const Call& call) {
  return call.proceedThen([&] { *call.pointer<int>(kAt) = gpuCount(); });
}

template <int kAt, int kIndex>
int findsByIndex(const Call& call) {
  return giveHandle(call.number(kIndex), call.pointer<Word>(kAt));
}

template <int kAt, int kUuid, typename T>
int findsByUuid(const Call& call) {
  const T* uuid = call.pointer<T>(kUuid);
  const int gpu = uuid == nullptr ? -1 : gpuOfUuid(uuid);
  return gpu < 0 ? call.proceed() : giveHandle(gpu, call.pointer<Word>(kAt));
}

template <int kAt, int kHandle>
int givesIndex(const Call& call) {
  return call.proceedThen([&] {
    if (const int gpu = gpuOfHandle(call.words[kHandle]); gpu >= 0) *call.pointer<int>(kAt) = gpu;
  });
}

// The real UUID has fitted, and the virtual one is as long.
template <int kAt, int kHandle>
int givesUuidText(const Call& call) {
  return call.proceedThen([&] {
    const int gpu = gpuOfHandle(call.words[kHandle]);
    char* text = call.pointer<char>(kAt);
    if (gpu >= 0) std::memcpy(text, uuidOf(gpu).data(), strnlen(text, sizeof(Name)));
  });
}

// CUDA too says that two virtual GPUs of one real one are not peers.
template <int kAt, int kHandle, int kPeer>
int asksOfP2p(const Call& call) {
  const Word first = call.words[kHandle];
  const Word second = call.words[kPeer];
  const Word real = toRealHandle(first);
  const bool isOneGpu = first != second && real != 0 && real == toRealHandle(second);
  if (!isOneGpu || call.words[kAt] == 0) return call.proceed();
  *call.pointer<int>(kAt) = kP2pNotSupported;
  return 0;
}

}  // namespace pool::virtual_gpus
