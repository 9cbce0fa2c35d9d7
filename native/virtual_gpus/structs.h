#pragma once

// CUDA's structs that hold a device. The runtime's and the driver's have one layout, which
// test/abi checks. `eachDevice` applies a function to every device number in a struct.

#include <array>
#include <cstddef>

namespace pool::virtual_gpus {

constexpr int kOnDevice = 1;
constexpr int kPointerOperand = 1;
constexpr int kAllocationNode = 10;
constexpr int kMulticastSupported = 132;
constexpr int kDeviceOfPointer = 9;
constexpr size_t kUuidInProperties = 256;
constexpr int kOutOfMemory = 2;

struct Location {
  int type;
  int id;
};

struct AllocationProperties {
  int type;
  int handleTypes;
  Location location;
  std::array<void*, 2> rest;
};

struct PoolProperties {
  int type;
  int handleTypes;
  Location location;
  std::array<void*, 9> rest;
};

struct Access {
  Location location;
  int flags;
};

struct AllocationNode {
  PoolProperties pool;
  const Access* accesses;
  size_t accessCount;
  size_t bytes;
  void* address;
};

// Only the start of the struct.
struct GraphNode {
  int type;
  std::array<int, 3> reserved;
  AllocationNode allocation;
};

struct CopyAttributes {
  int order;
  Location source;
  Location target;
  unsigned flags;
};

struct CopyOperand {
  int type;
  std::array<void*, 3> memory;
  Location location;
};

struct BatchCopy {
  CopyOperand source;
  CopyOperand target;
  std::array<size_t, 4> rest;
};

struct PeerCopy {
  std::array<size_t, 8> source;
  int sourceDevice;
  std::array<size_t, 8> target;
  int targetDevice;
  std::array<size_t, 3> extent;
};

// Only the start of the struct.
struct PointerAttributes {
  int type;
  int device;
};

template <typename Change>
void eachDevice(int& device, Change change) {
  device = change(device);
}

template <typename Change>
void eachDevice(Location& location, Change change) {
  if (location.type == kOnDevice) eachDevice(location.id, change);
}

template <typename Located, typename Change>
auto eachDevice(Located& value, Change change) -> decltype(void(value.location)) {
  eachDevice(value.location, change);
}

template <typename Change>
void eachDevice(AllocationNode& node, Change change) {
  eachDevice(node.pool, change);
}

template <typename Change>
void eachDevice(GraphNode& node, Change change) {
  if (node.type == kAllocationNode) eachDevice(node.allocation, change);
}

template <typename Change>
void eachDevice(CopyAttributes& attributes, Change change) {
  eachDevice(attributes.source, change);
  eachDevice(attributes.target, change);
}

template <typename Change>
void eachDevice(BatchCopy& copy, Change change) {
  if (copy.source.type == kPointerOperand) eachDevice(copy.source, change);
  if (copy.target.type == kPointerOperand) eachDevice(copy.target, change);
}

template <typename Change>
void eachDevice(PeerCopy& copy, Change change) {
  eachDevice(copy.sourceDevice, change);
  eachDevice(copy.targetDevice, change);
}

}  // namespace pool::virtual_gpus
