// Makes the calls that frameworks make on device 1 of two virtual GPUs on one real one, and prints
// whether each group of calls was right. It runs on real CUDA and on test/abi's stand-ins.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvml.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <thread>

#define NEED(condition) \
  if (!(condition)) return #condition
#define OK(call) NEED((call) == 0)

namespace {

constexpr size_t kBytes = 2U << 20U;
constexpr const char* kRight = "right";

int current() {
  int device = -1;
  return cudaGetDevice(&device) == cudaSuccess ? device : -1;
}

int ownerOf(const void* pointer) {
  cudaPointerAttributes attributes{};
  int ordinal = -1;
  cudaPointerGetAttributes(&attributes, pointer);
  cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CUdeviceptr(pointer));
  return ordinal == attributes.device ? ordinal : -1;
}

std::string textOf(const CUuuid& uuid) {
  std::string text = "GPU";
  for (int index = 0; index < 16; index++) {
    char digits[3];
    std::snprintf(digits, sizeof digits, "%02x", static_cast<unsigned char>(uuid.bytes[index]));
    if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += digits;
  }
  return text;
}

const char* counts() {
  int inRuntime = 0, inDriver = 0;
  unsigned inNvml = 0;
  OK(cudaGetDeviceCount(&inRuntime));
  OK(cuDeviceGetCount(&inDriver));
  OK(nvmlDeviceGetCount(&inNvml));
  NEED(inRuntime == 2 && inDriver == 2 && inNvml == 2);
  return kRight;
}

const char* nvml() {
  for (unsigned index = 0; index < 2; index++) {
    nvmlDevice_t handle = nullptr;
    nvmlMemory_t memory{};
    unsigned told = 9;
    OK(nvmlDeviceGetHandleByIndex(index, &handle));
    OK(nvmlDeviceGetMemoryInfo(handle, &memory));
    OK(nvmlDeviceGetIndex(handle, &told));
    NEED(memory.total > 0 && told == index);
  }
  nvmlDevice_t past = nullptr;
  NEED(nvmlDeviceGetHandleByIndex(2, &past) == NVML_ERROR_INVALID_ARGUMENT);
  return kRight;
}

const char* uuids() {
  std::string seen[2];
  for (int device = 0; device < 2; device++) {
    cudaDeviceProp properties{};
    CUuuid inDriver{};
    nvmlDevice_t byIndex = nullptr, byText = nullptr, byBytes = nullptr;
    char inNvml[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    OK(cudaGetDeviceProperties(&properties, device));
    OK(cuDeviceGetUuid(&inDriver, device));
    OK(nvmlDeviceGetHandleByIndex(device, &byIndex));
    OK(nvmlDeviceGetUUID(byIndex, inNvml, sizeof inNvml));
    seen[device] = inNvml;
    NEED(textOf(properties.uuid) == inNvml && textOf(inDriver) == inNvml);
    nvmlUUID_t bytes{nvmlUUID_v1, NVML_UUID_TYPE_BINARY, {}};
    std::memcpy(bytes.value.bytes, inDriver.bytes, 16);
    OK(nvmlDeviceGetHandleByUUID(inNvml, &byText));
    OK(nvmlDeviceGetHandleByUUIDV(&bytes, &byBytes));
    NEED(byText == byIndex && byBytes == byIndex);
  }
  NEED(seen[0] != seen[1]);
  return kRight;
}

const char* peers() {
  int inRuntime = 1, inDriver = 1;
  nvmlDevice_t first = nullptr, second = nullptr;
  nvmlGpuP2PStatus_t status = NVML_P2P_STATUS_OK;
  OK(cudaDeviceCanAccessPeer(&inRuntime, 0, 1));
  OK(cuDeviceCanAccessPeer(&inDriver, 1, 0));
  OK(nvmlDeviceGetHandleByIndex(0, &first));
  OK(nvmlDeviceGetHandleByIndex(1, &second));
  OK(nvmlDeviceGetP2PStatus(first, second, NVML_P2P_CAPS_INDEX_NVLINK, &status));
  NEED(inRuntime == 0 && inDriver == 0 && status == NVML_P2P_STATUS_NOT_SUPPORTED);
  return kRight;
}

// As vLLM does through ctypes.
const char* byDlsym() {
  const std::string name = "libcudart.so." + std::to_string(CUDART_VERSION / 1000);
  void* runtime = dlopen(name.c_str(), RTLD_LAZY);
  OK(cudaSetDevice(0));
  OK(reinterpret_cast<decltype(&cudaSetDevice)>(dlsym(runtime, "cudaSetDevice"))(1));
  NEED(current() == 1);
  NEED(dlsym(runtime, "nvmlDeviceGetCount") == nullptr && dlerror() != nullptr);
  return kRight;
}

// As cuda-python and XLA do.
const char* byGetProcAddress() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  auto* find = reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
  void* get = nullptr;
  CUdevice device = -1;
  OK(find("cuDeviceGet", &get, 2000, 0, nullptr));
  OK(reinterpret_cast<decltype(&cuDeviceGet)>(get)(&device, 1));
  NEED(device == 1);
  NEED(reinterpret_cast<decltype(&cuDeviceGet)>(get)(&device, 2) == CUDA_ERROR_INVALID_DEVICE);
  return kRight;
}

// As TransformerEngine does.
const char* byEntryPoint() {
  void *retain = nullptr, *release = nullptr;
  CUcontext context = nullptr;
  OK(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxRetain", &retain, 12000, 0, nullptr));
  OK(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxRelease", &release, 12000, 0, nullptr));
  OK(reinterpret_cast<decltype(&cuDevicePrimaryCtxRetain)>(retain)(&context, 1));
  OK(reinterpret_cast<decltype(&cuDevicePrimaryCtxRelease)>(release)(1));
  return kRight;
}

const char* prefetch() {
  void* managed = nullptr;
  OK(cudaMallocManaged(&managed, kBytes));
#if CUDART_VERSION < 13000
  OK(cudaMemPrefetchAsync(managed, kBytes, 1, nullptr));
#else
  const cudaMemLocation second{cudaMemLocationTypeDevice, 1};
  OK(cudaMemPrefetchAsync(managed, kBytes, second, 0, nullptr));
#endif
  OK(cudaFree(managed));
  return kRight;
}

const char* pools() {
  cudaMemPool_t pool = nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, 1};
  OK(cudaMemPoolCreate(&pool, &properties));
  NEED(properties.location.id == 1);

  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  const cudaMemAccessDesc access{properties.location, cudaMemAccessFlagsProtReadWrite};
  cudaMemAllocNodeParams allocation{properties, &access, 1, kBytes, nullptr};
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &allocation));
  NEED(allocation.dptr != nullptr);
  NEED(allocation.poolProps.location.id == 1 && allocation.accessDescs == &access);
  return kRight;
}

const char* owners() {
  void* memory[2];
  for (int device = 0; device < 2; device++) {
    OK(cudaSetDevice(device));
    OK(cudaMalloc(&memory[device], kBytes));
  }
  for (int asking = 0; asking < 2; asking++) {
    OK(cudaSetDevice(asking));
    NEED(ownerOf(memory[0]) == 0 && ownerOf(static_cast<char*>(memory[0]) + kBytes - 1) == 0);
    NEED(ownerOf(memory[1]) == 1 && ownerOf(static_cast<char*>(memory[1]) + kBytes - 1) == 1);
  }
  OK(cudaFree(memory[0]));
  OK(cudaMalloc(&memory[0], kBytes));
  OK(cudaSetDevice(0));
  NEED(ownerOf(memory[0]) == 1);
  return kRight;
}

// As expandable_segments and symmetric memory do.
const char* mappedMemory() {
  CUmemAllocationProp properties{}, told{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 1};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  OK(cudaSetDevice(0));
  OK(cuMemCreate(&handle, kBytes, &properties, 0));
  OK(cuMemAddressReserve(&address, kBytes, 0, 0, 0));
  OK(cuMemMap(address, kBytes, 0, handle, 0));
  OK(cuMemSetAccess(address, kBytes, &access, 1));
  OK(cuMemGetAllocationPropertiesFromHandle(&told, handle));
  NEED(told.location.id == 1 && ownerOf(reinterpret_cast<void*>(address + 8)) == 1);
  return kRight;
}

// XLA retains a context in one thread, uses it in others, and never calls cudaSetDevice.
const char* contexts() {
  CUcontext context = nullptr;
  CUdevice device = -1;
  CUdeviceptr memory = 0;
  int withoutContext = -1;
  OK(cudaSetDevice(0));
  OK(cuDevicePrimaryCtxRetain(&context, 1));
  std::thread([&] { withoutContext = current(); }).join();
  std::thread([&] {
    if (cuCtxSetCurrent(context) == 0 && cuCtxGetDevice(&device) == 0) cuMemAlloc(&memory, kBytes);
  }).join();
  NEED(withoutContext == 0 && device == 1 && ownerOf(reinterpret_cast<void*>(memory)) == 1);
  // A library that saves and restores the context must leave the runtime's device as it was.
  OK(cuCtxSetCurrent(context));
  NEED(current() == 0);
  return kRight;
}

}  // namespace

int main() {
  if (cuInit(0) != CUDA_SUCCESS || nvmlInit() != NVML_SUCCESS) return 2;
#define RUN(check) std::printf("%s: %s\n", #check, (cudaSetDevice(1), check()))
  RUN(counts);
  RUN(nvml);
  RUN(uuids);
  RUN(peers);
  RUN(byDlsym);
  RUN(byGetProcAddress);
  RUN(byEntryPoint);
  RUN(prefetch);
  RUN(pools);
  RUN(owners);
  RUN(mappedMemory);
  RUN(contexts);
}
