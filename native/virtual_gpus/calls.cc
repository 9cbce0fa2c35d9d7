// Preloaded into programs whose ranks share GPUs. It stands before each CUDA function that takes
// or gives a device, and translates the number. NCCL has its own copy of the runtime, and goes on
// seeing the real devices. test/abi checks these declarations against CUDA's headers.

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>

#include "virtual_gpus/devices.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define REAL(name, ...) callReal<name>(#name, __VA_ARGS__)

using namespace pool::virtual_gpus;

namespace {

constexpr int kNoDevice = 100;
constexpr int kMulticastSupported = 132;
constexpr int kOnDevice = 1;
constexpr size_t kMostAccesses = 256;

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

struct Access {
  Location location;
  int flags;
};

struct PointerAttributes {
  int type;
  int device;
};

using Lookup = void* (*)(void*, const char*);

Lookup realLookup() {
  static std::atomic<void*> found;
  // glibc 2.34 moved it, and the two older names are x86-64's and Arm's.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (found == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Lookup>(found.load());
}

struct Search {
  const char* prefix;
  const char* path;
};

int matchLibrary(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto* search = static_cast<Search*>(data);
  if (std::strstr(object->dlpi_name, search->prefix) == nullptr) return 0;
  search->path = object->dlpi_name;
  return 1;
}

// Python loads its extensions, and so their CUDA, where RTLD_NEXT does not look.
void* findReal(const char* name) {
  if (void* next = realLookup()(RTLD_NEXT, name)) return next;
  Search search{startsWith(name, "cuda") ? "/libcudart" : "/libcuda.so", nullptr};
  dl_iterate_phdr(matchLibrary, &search);
  void* library = search.path == nullptr ? nullptr : dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : realLookup()(library, name);
}

template <auto kOurs, typename... Arguments>
int callReal(const char* name, Arguments... arguments) {
  static std::atomic<void*> real;
  if (real == nullptr) real = findReal(name);
  // A program that looks for CUDA at run time can find us where there is none.
  if (real == nullptr) return kNoDevice;
  return reinterpret_cast<decltype(kOurs)>(real.load())(arguments...);
}

int giveCount(int result, int* count) {
  if (result == 0 && isOn()) *count = visibleCount();
  return result;
}

int giveDevice(int result, int* device) {
  if (result == 0) *device = toVirtual(*device);
  return result;
}

// The result of a question about a pair, asked of CUDA only if they are two real devices.
template <typename Ask>
int askOfPair(int* value, int device, int peer, Ask ask) {
  const bool exists = isOn() && device >= 0 && device < visibleCount();
  if (!exists || device == peer || toReal(device) != toReal(peer)) {
    return ask(toReal(device), toReal(peer));
  }
  *value = 0;
  return 0;
}

Location toRealLocation(Location location) {
  return {location.type, location.type == kOnDevice ? toReal(location.id) : location.id};
}

AllocationProperties toRealProperties(AllocationProperties properties) {
  properties.location = toRealLocation(properties.location);
  return properties;
}

void* findWrapper(const char* name);

int giveWrapper(int result, const char* name, void** function) {
  void* wrapper = result == 0 && *function != nullptr ? findWrapper(name) : nullptr;
  if (wrapper != nullptr) *function = wrapper;
  return result;
}

}  // namespace

// The runtime.

EXPORTED int cudaGetDeviceCount(int* count) {
  return giveCount(REAL(cudaGetDeviceCount, count), count);
}
EXPORTED int cudaSetDevice(int device) {
  const int result = REAL(cudaSetDevice, toReal(device));
  if (result == 0) setCurrent(device);
  return result;
}
EXPORTED int cudaGetDevice(int* device) { return giveDevice(REAL(cudaGetDevice, device), device); }
EXPORTED int cudaInitDevice(int device, unsigned deviceFlags, unsigned flags) {
  return REAL(cudaInitDevice, toReal(device), deviceFlags, flags);
}
EXPORTED int cudaGetDeviceProperties(void* properties, int device) {
  return REAL(cudaGetDeviceProperties, properties, toReal(device));
}
EXPORTED int cudaGetDeviceProperties_v2(void* properties, int device) {
  return REAL(cudaGetDeviceProperties_v2, properties, toReal(device));
}
EXPORTED int cudaDeviceGetAttribute(int* value, int attribute, int device) {
  return REAL(cudaDeviceGetAttribute, value, attribute, toReal(device));
}
EXPORTED int cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return REAL(cudaDeviceGetPCIBusId, id, length, toReal(device));
}
EXPORTED int cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return giveDevice(REAL(cudaDeviceGetByPCIBusId, device, id), device);
}
EXPORTED int cudaDeviceGetDefaultMemPool(void** pool, int device) {
  return REAL(cudaDeviceGetDefaultMemPool, pool, toReal(device));
}
EXPORTED int cudaDeviceGetMemPool(void** pool, int device) {
  return REAL(cudaDeviceGetMemPool, pool, toReal(device));
}
EXPORTED int cudaDeviceSetMemPool(int device, void* pool) {
  return REAL(cudaDeviceSetMemPool, toReal(device), pool);
}
EXPORTED int cudaDeviceGraphMemTrim(int device) {
  return REAL(cudaDeviceGraphMemTrim, toReal(device));
}
EXPORTED int cudaDeviceGetGraphMemAttribute(int device, int attribute, void* value) {
  return REAL(cudaDeviceGetGraphMemAttribute, toReal(device), attribute, value);
}
EXPORTED int cudaDeviceSetGraphMemAttribute(int device, int attribute, void* value) {
  return REAL(cudaDeviceSetGraphMemAttribute, toReal(device), attribute, value);
}
EXPORTED int cudaStreamGetDevice(void* stream, int* device) {
  return giveDevice(REAL(cudaStreamGetDevice, stream, device), device);
}
EXPORTED int cudaDeviceCanAccessPeer(int* value, int device, int peer) {
  return askOfPair(value, device, peer, [&](int real, int realPeer) {
    return REAL(cudaDeviceCanAccessPeer, value, real, realPeer);
  });
}
EXPORTED int cudaDeviceGetP2PAttribute(int* value, int attribute, int device, int peer) {
  return askOfPair(value, device, peer, [&](int real, int realPeer) {
    return REAL(cudaDeviceGetP2PAttribute, value, attribute, real, realPeer);
  });
}
EXPORTED int cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return REAL(cudaDeviceEnablePeerAccess, toReal(peer), flags);
}
EXPORTED int cudaDeviceDisablePeerAccess(int peer) {
  return REAL(cudaDeviceDisablePeerAccess, toReal(peer));
}
EXPORTED int cudaMemcpyPeer(void* to, int peer, const void* from, int device, size_t bytes) {
  return REAL(cudaMemcpyPeer, to, toReal(peer), from, toReal(device), bytes);
}
EXPORTED int cudaMemcpyPeerAsync(void* to, int peer, const void* from, int device, size_t bytes,
                                 void* stream) {
  return REAL(cudaMemcpyPeerAsync, to, toReal(peer), from, toReal(device), bytes, stream);
}
// Memory does not know its virtual device, so this is a guess.
EXPORTED int cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  const int result = REAL(cudaPointerGetAttributes, attributes, pointer);
  return result == 0 ? giveDevice(result, &attributes->device) : result;
}
EXPORTED int cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                     int* status) {
  return giveWrapper(REAL(cudaGetDriverEntryPoint, name, function, flags, status), name, function);
}
EXPORTED int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                              unsigned long long flags, int* status) {
  const int result = REAL(cudaGetDriverEntryPointByVersion, name, function, version, flags, status);
  return giveWrapper(result, name, function);
}

// The driver. Callers pass the runtime's ordinals as its handles, so those are virtual too.

EXPORTED int cuDeviceGetCount(int* count) {
  return giveCount(REAL(cuDeviceGetCount, count), count);
}
EXPORTED int cuDeviceGet(int* handle, int device) {
  const int result = REAL(cuDeviceGet, handle, toReal(device));
  if (result == 0 && isOn()) *handle = device;
  return result;
}
EXPORTED int cuCtxGetDevice(int* device) {
  return giveDevice(REAL(cuCtxGetDevice, device), device);
}
EXPORTED int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int result = REAL(cuDeviceGetAttribute, value, attribute, toReal(device));
  // A multicast object takes each real device once.
  if (result == 0 && isOn() && attribute == kMulticastSupported) *value = 0;
  return result;
}
EXPORTED int cuDeviceGetName(char* name, int length, int device) {
  return REAL(cuDeviceGetName, name, length, toReal(device));
}
EXPORTED int cuDeviceGetUuid_v2(void* uuid, int device) {
  return REAL(cuDeviceGetUuid_v2, uuid, toReal(device));
}
EXPORTED int cuDeviceGetPCIBusId(char* id, int length, int device) {
  return REAL(cuDeviceGetPCIBusId, id, length, toReal(device));
}
EXPORTED int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return REAL(cuDeviceTotalMem_v2, bytes, toReal(device));
}
EXPORTED int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* isActive) {
  return REAL(cuDevicePrimaryCtxGetState, toReal(device), flags, isActive);
}
EXPORTED int cuDevicePrimaryCtxRetain(void** context, int device) {
  return REAL(cuDevicePrimaryCtxRetain, context, toReal(device));
}
EXPORTED int cuDevicePrimaryCtxRelease_v2(int device) {
  return REAL(cuDevicePrimaryCtxRelease_v2, toReal(device));
}
EXPORTED int cuKernelGetAttribute(int* value, int attribute, void* kernel, int device) {
  return REAL(cuKernelGetAttribute, value, attribute, kernel, toReal(device));
}
EXPORTED int cuKernelSetAttribute(int attribute, int value, void* kernel, int device) {
  return REAL(cuKernelSetAttribute, attribute, value, kernel, toReal(device));
}
EXPORTED int cuMemCreate(void* handle, size_t bytes, const AllocationProperties* properties,
                         unsigned long long flags) {
  const AllocationProperties real = toRealProperties(*properties);
  return REAL(cuMemCreate, handle, bytes, &real, flags);
}
EXPORTED int cuMemGetAllocationGranularity(size_t* bytes, const AllocationProperties* properties,
                                           int option) {
  const AllocationProperties real = toRealProperties(*properties);
  return REAL(cuMemGetAllocationGranularity, bytes, &real, option);
}
EXPORTED int cuMemSetAccess(unsigned long long address, size_t bytes, const Access* accesses,
                            size_t count) {
  if (count > kMostAccesses) return REAL(cuMemSetAccess, address, bytes, accesses, count);
  std::array<Access, kMostAccesses> real{};
  for (size_t index = 0; index < count; index++) {
    real[index] = {toRealLocation(accesses[index].location), accesses[index].flags};
  }
  return REAL(cuMemSetAccess, address, bytes, real.data(), count);
}

namespace {

#define OFFER(function) \
  if (isSame(name, #function)) return reinterpret_cast<void*>(function)

// For the driver's functions that PyTorch looks up as it runs.
void* findWrapper(const char* name) {
  OFFER(cuDeviceGet);
  OFFER(cuCtxGetDevice);
  OFFER(cuDeviceGetAttribute);
  OFFER(cuDevicePrimaryCtxGetState);
  OFFER(cuDevicePrimaryCtxRetain);
  OFFER(cuMemCreate);
  OFFER(cuMemGetAllocationGranularity);
  OFFER(cuMemSetAccess);
  return nullptr;
}

// Apart from dlsym, whose frame must hold nothing that would prevent its tail call.
__attribute__((noinline)) void* wrapperFor(const void* caller, const char* name) {
  void* wrapper = findWrapper(name);
  const bool isPyTorch =
      wrapper != nullptr && (isInFile(caller, "libtorch") || isInFile(caller, "libc10"));
  return isPyTorch && findReal(name) != nullptr ? wrapper : nullptr;
}

}  // namespace

EXPORTED void* dlsym(void* library, const char* name) noexcept {
  if (void* wrapper = wrapperFor(__builtin_return_address(0), name)) return wrapper;
  // RTLD_NEXT counts from the return address, so this must be a tail call.
  return realLookup()(library, name);
}
