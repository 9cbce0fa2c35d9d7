// Stand-ins for the driver, the runtime, NVML and NCCL, each chosen by a macro. They have CUDA's
// own declarations, and refuse a device that does not exist. The machine has two GPUs, whose UUIDs
// are the bytes 0xa0 and 0xa1 repeated, and CUDA shows those that CUDA_VISIBLE_DEVICES has.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvml.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

std::string uuidOf(int gpu) {
  std::string text = "GPU-a#a#a#a#-a#a#-a#a#-a#a#-a#a#a#a#a#a#";
  for (char& letter : text) letter = letter == '#' ? '0' + gpu : letter;
  return text;
}

template <typename T, typename V>
bool give(T* out, V value) {
  *out = static_cast<T>(value);
  return true;
}

}  // namespace

#ifdef DRIVER
namespace {

// The machine's number of the device, or -1.
int gpuOf(int device) {
  if (device < 0) return -1;
  const std::string list = std::getenv("CUDA_VISIBLE_DEVICES");
  const size_t start = device * (uuidOf(0).size() + 1);
  for (int gpu = 0; gpu < 2 && start < list.size(); gpu++) {
    if (list.compare(start, uuidOf(gpu).size(), uuidOf(gpu)) == 0) return gpu;
  }
  return -1;
}

CUresult on(int device, bool = true) {
  return gpuOf(device) < 0 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUdeviceptr freed = 0;
CUdeviceptr next = 1ULL << 40U;
unsigned long long contextId = 1;
long lastStream = 100;

}  // namespace

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return on(0, give(count, gpuOf(1) < 0 ? 1 : 2)); }
CUresult cuDeviceGet(CUdevice* out, int ordinal) { return on(ordinal, give(out, ordinal)); }
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return on(device, std::memset(uuid, 0xa0 + gpuOf(device), 16));
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return device == peer || on(device) != 0 ? CUDA_ERROR_INVALID_DEVICE : on(peer, give(can, 1));
}
CUresult cuDevicePrimaryCtxRetain(CUcontext*, CUdevice device) { return on(device); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return on(device); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return on(device, ++contextId); }
CUresult cuCtxGetId(CUcontext, unsigned long long* id) { return on(0, give(id, contextId)); }
CUresult cuCtxPushCurrent(CUcontext) { return on(0); }
CUresult cuCtxPopCurrent(CUcontext*) { return on(0); }
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return on(0, give(stream, reinterpret_cast<CUstream>(++lastStream)));
}
CUresult cuCtxSetCurrent(CUcontext) { return on(0); }
CUresult cuCtxGetDevice(CUdevice* device) { return on(0, give(device, 0)); }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  *address = freed != 0 ? freed : (next += bytes) - bytes;
  return on(0, give(&freed, 0));
}
CUresult cuMemFree(CUdeviceptr address) { return on(0, give(&freed, address)); }
CUresult cuPointerGetAttribute(void* out, CUpointer_attribute, CUdeviceptr) {
  return on(0, give(static_cast<int*>(out), 0));
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp* of,
                     unsigned long long) {
  return on(of->location.id, give(handle, 7));
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  return cuMemAlloc(address, bytes);
}
CUresult cuMemMap(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long) {
  return on(0);
}
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc* access, size_t) {
  return on(access->location.id);
}
CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* of,
                                                CUmemGenericAllocationHandle) {
  of->location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  return on(0);
}
CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t,
                          CUdriverProcAddressQueryResult*) {
  void* self = dlopen("libcuda.so.1", RTLD_LAZY);
  *function = dlsym(self, (std::string(name) + "_v2").c_str());
  if (*function == nullptr) *function = dlsym(self, name);
  return CUDA_SUCCESS;
}
#endif

#ifdef RUNTIME
namespace {

thread_local int current = 0;

cudaError_t as(CUresult result) { return static_cast<cudaError_t>(result); }

cudaError_t on(int device, bool = true) { return as(cuDeviceGet(&device, device)); }

}  // namespace

// The real runtime has this text, and calls the driver with real devices as this one does.
const char* cudaGetErrorString(cudaError_t) {
  return "linear filtering not supported for non-float type";
}
cudaError_t cudaRuntimeGetVersion(int* version) { return on(0, give(version, CUDART_VERSION)); }
cudaError_t cudaGetDeviceCount(int* count) { return as(cuDeviceGetCount(count)); }
cudaError_t cudaSetDevice(int device) { return as(cuDeviceGet(&current, device)); }
cudaError_t cudaGetDevice(int* device) { return on(0, give(device, current)); }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return as(cuDeviceGetUuid(&properties->uuid, device));
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return as(cuDeviceCanAccessPeer(can, device, peer));
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  return as(cuGetProcAddress(name, function, version, 0, nullptr));
}
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return as(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(memory), bytes));
}
cudaError_t cudaMallocManaged(void** memory, size_t bytes, unsigned) {
  return as(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(memory), bytes));
}
cudaError_t cudaFree(void* memory) { return as(cuMemFree(CUdeviceptr(memory))); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void*) {
  return on(0, give(&attributes->device, 0));
}
#if CUDART_VERSION < 13000
cudaError_t cudaMemPrefetchAsync(const void*, size_t, int device, cudaStream_t) {
  return on(device);
}
#else
cudaError_t cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation to, unsigned, cudaStream_t) {
  return to.type == cudaMemLocationTypeDevice ? on(to.id) : cudaErrorInvalidValue;
}
#endif
cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps* of) {
  return on(of->location.id);
}
cudaError_t cudaGraphCreate(cudaGraph_t*, unsigned) { return on(0); }
cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t*, cudaGraph_t, const cudaGraphNode_t*, size_t,
                                     cudaMemAllocNodeParams* node) {
  return on(node->poolProps.location.id + node->accessDescs->location.id, give(&node->dptr, node));
}
#endif

#ifdef NVML
struct nvmlDevice_st {
  int index;
};

namespace {

nvmlDevice_st gpus[] = {{0}, {1}};

nvmlReturn_t when(bool isValid) { return isValid ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT; }

bool isReal(nvmlDevice_t device) { return device == &gpus[0] || device == &gpus[1]; }

}  // namespace

nvmlReturn_t nvmlInit() { return NVML_SUCCESS; }
nvmlReturn_t nvmlInitWithFlags(unsigned) { return NVML_SUCCESS; }
extern "C" nvmlReturn_t initUnversioned() asm("nvmlInit");
nvmlReturn_t initUnversioned() { return NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return when(give(count, 2)); }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  return when(index < 2 && give(device, &gpus[index]));
}
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  for (auto& gpu : gpus) {
    if (uuidOf(gpu.index) == uuid) return when(give(device, &gpu));
  }
  return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetHandleByUUIDV(const nvmlUUID_t*, nvmlDevice_t*) {
  return NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return when(isReal(device) && give(index, device->index));
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  return when(isReal(device) && std::snprintf(uuid, size, "%s", uuidOf(device->index).c_str()));
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return when(isReal(device) && give(&memory->total, 1000 + device->index));
}
nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t first, nvmlDevice_t second, nvmlGpuP2PCapsIndex_t,
                                    nvmlGpuP2PStatus_t* status) {
  return when(isReal(first) && isReal(second) && give(status, NVML_P2P_STATUS_OK));
}
#endif

#ifdef NCCL
// Each communicator is the address of its real device.
extern "C" int ncclCommInitAll(int** comms, int count, const int* devices) {
  for (int index = 0; index < count; index++)
    comms[index] = new int(devices ? devices[index] : index);
  return 0;
}
extern "C" int ncclCommCuDevice(const int* comm, int* device) { return !give(device, *comm); }
extern "C" int ncclAlltoAll(const void*, long* received, size_t, int, const int*, long stream) {
  return !give(received, stream);
}
#endif
