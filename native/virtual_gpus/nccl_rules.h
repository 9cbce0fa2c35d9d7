#pragma once

// The rules for one process that drives several virtual devices through ncclCommInitAll.
//
// Those devices share one default stream, on which one rank's kernel would wait for ever for the
// next one's. So each gets a blocking stream, which CUDA keeps in order with the default stream.

#include <array>
#include <atomic>

#include "interposing/real.h"
#include "virtual_gpus/device_rules.h"
#include "virtual_gpus/owners.h"

namespace pool::virtual_gpus {

inline Owners communicatorOwners;
inline std::array<std::atomic<void*>, kMostDevices> blockingStreams;

inline void makeBlockingStream(int device) {
  static RealFunction retain{"cuDevicePrimaryCtxRetain"};
  static RealFunction push{"cuCtxPushCurrent_v2"};
  static RealFunction create{"cuStreamCreate"};
  static RealFunction pop{"cuCtxPopCurrent_v2"};
  void* context = nullptr;
  void* stream = nullptr;
  if (retain(&context, toReal(device)) != 0 || push(context) != 0) return;
  // A reset of the device may have destroyed the earlier stream, so a new one is always made.
  if (create(&stream, 0U) == 0) blockingStreams[device] = stream;
  pop(&context);
}

// No list means the first devices in order.
template <int kMade, int kCount, int kAt>
int joinsDevices(const Call& given) {
  std::array<int, kMostDevices> inOrder{};
  for (int device = 0; device < kMostDevices; device++) inOrder[device] = device;
  const int count = given.number(kCount);
  const bool isImplied = given.words[kAt] == 0 && count <= kMostDevices;
  const Call call = isImplied ? given.with(kAt, inOrder.data()) : given;
  const int result = readsEach<kAt, kCount, int>(call);
  for (int rank = 0; result == 0 && count > 1 && rank < count; rank++) {
    const int device = call.pointer<int>(kAt)[rank];
    makeBlockingStream(device);
    communicatorOwners.remember(call.pointer<Word>(kMade)[rank], 1, device);
  }
  return result;
}

// The stream is the argument after the communicator. 1 is cudaStreamLegacy.
template <int kAt>
int queuesOnCommunicator(const Call& call) {
  const int device = call.words[kAt + 1] > 1 ? -1 : communicatorOwners.find(call.words[kAt]);
  return device < 0 ? call.proceed() : call.with(kAt + 1, blockingStreams[device].load()).proceed();
}

}  // namespace pool::virtual_gpus
