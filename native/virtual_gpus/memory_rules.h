#pragma once

// The rules by which memory knows its virtual device. Memory that a static runtime allocated, or
// that another process shared, is taken to be on the current device.

#include "virtual_gpus/call.h"
#include "virtual_gpus/devices.h"
#include "virtual_gpus/owners.h"
#include "virtual_gpus/structs.h"

namespace pool::virtual_gpus {

template <int kAt, int kBytes>
int allocates(const Call& call) {
  return call.proceedThen([&] {
    if (call.words[kBytes] == 0) return;
    addressOwners.remember(*call.pointer<Word>(kAt), call.words[kBytes], currentDevice());
  });
}

template <int kAt, int kPitch, int kHeight>
int allocatesRows(const Call& call) {
  return call.proceedThen([&] {
    const size_t bytes = *call.pointer<size_t>(kPitch) * call.words[kHeight];
    addressOwners.remember(*call.pointer<Word>(kAt), bytes, currentDevice());
  });
}

// Once the call has returned, another thread may have been given the same address.
template <int kAt>
int frees(const Call& call) {
  addressOwners.forget(call.words[kAt], 1);
  return call.proceed();
}

template <int kAt, int kProperties>
int createsHandle(const Call& call) {
  return call.proceedThen([&] {
    const Location& location = call.pointer<AllocationProperties>(kProperties)->location;
    const int device = location.type == kOnDevice ? location.id : -1;
    handleOwners.remember(*call.pointer<Word>(kAt), 1, device);
  });
}

template <int kAt>
int releasesHandle(const Call& call) {
  handleOwners.forget(call.words[kAt], 1);
  return call.proceed();
}

template <int kAt, int kBytes, int kHandle>
int maps(const Call& call) {
  const int device = handleOwners.find(call.words[kHandle]);
  return call.proceedThen(
      [&] { addressOwners.remember(call.words[kAt], call.words[kBytes], device); });
}

template <int kAt, int kBytes>
int unmaps(const Call& call) {
  addressOwners.forget(call.words[kAt], call.words[kBytes]);
  return call.proceed();
}

template <int kAt, int kHandle>
int describesHandle(const Call& call) {
  return call.proceedThen([&] {
    const int owner = handleOwners.find(call.words[kHandle]);
    eachDevice(*call.pointer<AllocationProperties>(kAt),
               [&](int real) { return toVirtual(real, owner); });
  });
}

inline void giveOwner(int& device, Word address) {
  device = toVirtual(device, addressOwners.find(address));
}

template <int kAt, int kAddress>
int describesPointer(const Call& call) {
  return call.proceedThen(
      [&] { giveOwner(call.pointer<PointerAttributes>(kAt)->device, call.words[kAddress]); });
}

template <int kAt, int kAttribute, int kAddress>
int givesAttribute(const Call& call) {
  return call.proceedThen([&] {
    if (call.number(kAttribute) != kDeviceOfPointer) return;
    giveOwner(*call.pointer<int>(kAt), call.words[kAddress]);
  });
}

template <int kAt, int kAttributes, int kCount, int kAddress>
int givesAttributes(const Call& call) {
  return call.proceedThen([&] {
    for (int index = 0; index < call.number(kCount); index++) {
      if (call.pointer<int>(kAttributes)[index] != kDeviceOfPointer) continue;
      giveOwner(*call.pointer<int*>(kAt)[index], call.words[kAddress]);
    }
  });
}

}  // namespace pool::virtual_gpus
