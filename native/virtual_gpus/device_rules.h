#pragma once

// The rules for arguments and results that are CUDA's device numbers. Each number in angle
// brackets is the place of an argument, from 0. The driver's handle of a device is its ordinal.

#include <cstdlib>
#include <cstring>

#include "interposing/real.h"
#include "virtual_gpus/call.h"
#include "virtual_gpus/devices.h"
#include "virtual_gpus/machine.h"
#include "virtual_gpus/structs.h"

namespace pool::virtual_gpus {

// Calls `use` with a copy of the array that has real devices.
template <typename T, typename Use>
int withRealCopy(const T* values, size_t count, Use use) {
  if (values == nullptr || count == 0) return use(values);
  auto* copy = static_cast<T*>(std::calloc(count, sizeof(T)));
  if (copy == nullptr) return kOutOfMemory;
  for (size_t index = 0; index < count; index++) eachDevice(copy[index] = values[index], toReal);
  const int result = use(copy);
  std::free(copy);
  return result;
}

// An argument that is passed by value.
template <int kAt, typename T = int>
int takes(const Call& call) {
  Word word = call.words[kAt];
  T value{};
  std::memcpy(&value, &word, sizeof value);
  eachDevice(value, toReal);
  std::memcpy(&word, &value, sizeof value);
  return call.with(kAt, word).proceed();
}

template <int kAt, typename T>
int reads(const Call& call) {
  return withRealCopy(call.pointer<T>(kAt), 1,
                      [&](const T* real) { return call.with(kAt, real).proceed(); });
}

template <int kAt, int kCount, typename T>
int readsEach(const Call& call) {
  const size_t count = call.number(kCount) < 0 ? 0 : call.number(kCount);
  return withRealCopy(call.pointer<T>(kAt), count,
                      [&](const T* real) { return call.with(kAt, real).proceed(); });
}

template <int kAt, typename T = int>
int gives(const Call& call) {
  return call.proceedThen(
      [&] { eachDevice(*call.pointer<T>(kAt), [](int real) { return toVirtual(real); }); });
}

// CUDA writes the address into the node, so the caller's own struct is changed and restored.
inline int proceedWithNode(const Call& call, AllocationNode& node) {
  const AllocationNode given = node;
  return withRealCopy(node.accesses, node.accessCount, [&](const Access* real) {
    node.accesses = real;
    eachDevice(node, toReal);
    const int result = call.proceed();
    node.accesses = given.accesses;
    node.pool = given.pool;
    return result;
  });
}

template <int kAt>
int addsAllocationNode(const Call& call) {
  auto* node = call.pointer<AllocationNode>(kAt);
  return node == nullptr ? call.proceed() : proceedWithNode(call, *node);
}

template <int kAt>
int addsNode(const Call& call) {
  auto* node = call.pointer<GraphNode>(kAt);
  const bool allocates = node != nullptr && node->type == kAllocationNode;
  return allocates ? proceedWithNode(call, node->allocation) : call.proceed();
}

// CUDA 13 gave some of the runtime's functions other arguments under the same name.
template <Rule kBefore13, Rule kSince13>
int byRelease(const Call& call) {
  static RealFunction getVersion{"cudaRuntimeGetVersion"};
  int version = 0;
  getVersion.callFor(call.real, &version);
  return (version < 13000 ? kBefore13 : kSince13)(call);
}

template <int kAt>
int countsDevices(const Call& call) {
  return call.proceedThen([&] { *call.pointer<int>(kAt) = visibleCount(); });
}

template <int kAt, int kOrdinal>
int givesOrdinal(const Call& call) {
  return call.proceedThen([&] { *call.pointer<int>(kAt) = call.number(kOrdinal); });
}

template <int kAt, int kDevice, size_t kOffset = 0>
int givesUuid(const Call& call) {
  return call.proceedThen([&] {
    const int device = call.number(kDevice);
    if (exists(device)) call.pointer<unsigned char>(kAt)[kOffset] ^= placeOnRealGpu(gpuOf(device));
  });
}

// Two virtual devices of one real one are not peers, and CUDA refuses a question about them.
template <int kAt, int kDevice, int kPeer>
int asksOfPeers(const Call& call) {
  const int device = call.number(kDevice);
  const int peer = call.number(kPeer);
  const bool isOneGpu = exists(device) && device != peer && toReal(device) == toReal(peer);
  if (!isOneGpu || call.words[kAt] == 0) return call.proceed();
  *call.pointer<int>(kAt) = 0;
  return 0;
}

// A multicast object takes each real device once.
template <int kAt, int kAttribute>
int deniesMulticast(const Call& call) {
  return call.proceedThen([&] {
    if (call.number(kAttribute) == kMulticastSupported) *call.pointer<int>(kAt) = 0;
  });
}

template <int kDevice>
int setsDevice(const Call& call) {
  return call.proceedThen([&] { noteDeviceSet(call.number(kDevice)); });
}

template <int kDevice>
int retainsContext(const Call& call) {
  return call.proceedThen([&] { noteContextRetained(call.number(kDevice)); });
}

inline int setsContext(const Call& call) { return call.proceedThen(noteContextSet); }

}  // namespace pool::virtual_gpus
