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

class BlockingStream {
 public:
  // Null if no stream was made, or if a reset of the device has destroyed it.
  void* find() const {
    unsigned long long id = 0;
    return handle_ != nullptr && getId(context_.load(), &id) == 0 && id == contextId_
               ? handle_.load()
               : nullptr;
  }

  void ensure(int device) {
    static RealFunction retain{"cuDevicePrimaryCtxRetain"};
    static RealFunction push{"cuCtxPushCurrent_v2"};
    static RealFunction create{"cuStreamCreate"};
    static RealFunction pop{"cuCtxPopCurrent_v2"};
    void* context = nullptr;
    if (find() != nullptr || retain(&context, toReal(device)) != 0 || push(context) != 0) return;
    void* handle = nullptr;
    unsigned long long id = 0;
    if (getId(context, &id) == 0 && create(&handle, 0U) == 0) {
      context_ = context;
      handle_ = handle;
      contextId_ = id;
    }
    pop(&context);
  }

 private:
  // A reset keeps the primary context's handle, and changes its id.
  static inline RealFunction getId{"cuCtxGetId"};

  std::atomic<void*> context_;
  std::atomic<void*> handle_;
  std::atomic<unsigned long long> contextId_;
};

inline Owners communicatorOwners;
inline std::array<BlockingStream, kMostDevices> blockingStreams;

// The library probe already stands before ncclCommDestroy, so an entry outlives its communicator.
// A later communicator at that address can use the entry only if both are on one real device.
inline int deviceOfCommunicator(const Call& call, int at) {
  static RealFunction getDevice{"ncclCommCuDevice"};
  const int device = communicatorOwners.find(call.words[at]);
  int real = -1;
  const bool fits = device >= 0 && getDevice.callFor(call.real, call.words[at], &real) == 0 &&
                    real == toReal(device);
  return fits ? device : -1;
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
    blockingStreams[device].ensure(device);
    communicatorOwners.remember(call.pointer<Word>(kMade)[rank], 1, device);
  }
  return result;
}

// The stream is the argument after the communicator. 1 is cudaStreamLegacy.
template <int kAt>
int queuesOnCommunicator(const Call& call) {
  const int device = call.words[kAt + 1] > 1 ? -1 : deviceOfCommunicator(call, kAt);
  void* stream = device < 0 ? nullptr : blockingStreams[device].find();
  return stream == nullptr ? call.proceed() : call.with(kAt + 1, stream).proceed();
}

template <int kAt, int kCommunicator>
int givesDeviceOfCommunicator(const Call& call) {
  return call.proceedThen([&] {
    int& device = *call.pointer<int>(kAt);
    device = toVirtual(device, communicatorOwners.find(call.words[kCommunicator]));
  });
}

}  // namespace pool::virtual_gpus
