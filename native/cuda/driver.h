#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/backend.h"
#include "core/shared_library.h"

namespace pool::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using ModuleHandle = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Address = uint64_t;
using Uuid = std::array<unsigned char, 16>;

constexpr Result kSuccess = 0;
constexpr Result kInvalidValue = 1;
constexpr Result kOutOfMemory = 2;
constexpr Result kNotFound = 500;
constexpr Result kNotReady = 600;
constexpr int kComputeMode = 20;
constexpr int kExclusiveProcess = 3;
constexpr int kComputeCapabilityMajor = 75;
constexpr int kComputeCapabilityMinor = 76;
constexpr unsigned kStreamNonBlocking = 1;
constexpr int kJitErrorLog = 5;
constexpr int kJitErrorLogBytes = 6;
constexpr int kMostThreadsPerBlock = 0;
constexpr int kMostDynamicSharedBytes = 8;
constexpr uintptr_t kArgumentBuffer = 1;
constexpr uintptr_t kArgumentBufferBytes = 2;

std::string formatUuid(const Uuid& uuid);

// The CUDA driver's symbols, and checked calls to them.
class Driver {
  SharedLibrary library_{"libcuda.so.1"};

 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  Symbol<Result(unsigned)> init{library_, "cuInit"};
  Symbol<Result(int*)> getVersion{library_, "cuDriverGetVersion"};
  Symbol<Result(Result, const char**)> getErrorName{library_, "cuGetErrorName"};
  Symbol<Result(Result, const char**)> getErrorString{library_, "cuGetErrorString"};
  Symbol<Result(int*)> deviceGetCount{library_, "cuDeviceGetCount"};
  Symbol<Result(int*, int)> deviceGet{library_, "cuDeviceGet"};
  Symbol<Result(char*, int, int)> deviceGetName{library_, "cuDeviceGetName"};
  Symbol<Result(Uuid*, int)> deviceGetUuid{library_, "cuDeviceGetUuid"};
  Symbol<Result(Uuid*, int)> instanceGetUuid{library_, "cuDeviceGetUuid_v2"};
  Symbol<Result(int*, int, int)> deviceGetAttribute{library_, "cuDeviceGetAttribute"};
  Symbol<Result(size_t*, int)> deviceTotalMem{library_, "cuDeviceTotalMem_v2"};
  Symbol<Result(Context*, int)> primaryCtxRetain{library_, "cuDevicePrimaryCtxRetain"};
  Symbol<Result(Context)> ctxSetCurrent{library_, "cuCtxSetCurrent"};
  Symbol<Result()> ctxSynchronize{library_, "cuCtxSynchronize"};
  Symbol<Result(Stream*, unsigned)> streamCreate{library_, "cuStreamCreate"};
  Symbol<Result(Stream)> streamQuery{library_, "cuStreamQuery"};
  Symbol<Result(Stream)> streamSynchronize{library_, "cuStreamSynchronize"};
  Symbol<Result(Address*, size_t)> memAlloc{library_, "cuMemAlloc_v2"};
  Symbol<Result(Address)> memFree{library_, "cuMemFree_v2"};
  Symbol<Result(size_t*, size_t*)> memGetInfo{library_, "cuMemGetInfo_v2"};
  Symbol<Result(Address, const void*, size_t, Stream)> copyIn{library_, "cuMemcpyHtoDAsync_v2"};
  Symbol<Result(void*, Address, size_t, Stream)> copyOut{library_, "cuMemcpyDtoHAsync_v2"};
  Symbol<Result(Address, Address, size_t, Stream)> copy{library_, "cuMemcpyDtoDAsync_v2"};
  Symbol<Result(Address, uint8_t, size_t, Stream)> set8{library_, "cuMemsetD8Async"};
  Symbol<Result(Address, uint16_t, size_t, Stream)> set16{library_, "cuMemsetD16Async"};
  Symbol<Result(Address, uint32_t, size_t, Stream)> set32{library_, "cuMemsetD32Async"};
  Symbol<Result(ModuleHandle*, const void*, unsigned, int*, void**)> moduleLoad{
      library_, "cuModuleLoadDataEx"};
  Symbol<Result(ModuleHandle)> moduleUnload{library_, "cuModuleUnload"};
  Symbol<Result(Function*, ModuleHandle, const char*)> findFunction{library_,
                                                                    "cuModuleGetFunction"};
  Symbol<Result(unsigned*, ModuleHandle)> countFunctions{library_, "cuModuleGetFunctionCount"};
  Symbol<Result(Function*, unsigned, ModuleHandle)> listFunctions{library_,
                                                                  "cuModuleEnumerateFunctions"};
  Symbol<Result(const char**, Function)> functionName{library_, "cuFuncGetName"};
  Symbol<Result(Function, size_t, size_t*, size_t*)> parameterInfo{library_, "cuFuncGetParamInfo"};
  Symbol<Result(int*, int, Function)> functionGetAttribute{library_, "cuFuncGetAttribute"};
  Symbol<Result(Function, int, int)> functionSetAttribute{library_, "cuFuncSetAttribute"};
  Symbol<Result(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                Stream, void**, void**)>
      launchKernel{library_, "cuLaunchKernel"};

  template <typename Callable, typename... Arguments>
  void call(const Callable& function, Arguments... arguments) const {
    check(function(arguments...), function.name());
  }

  void check(Result result, const char* call) const;
  DeviceFacts describe(int ordinal) const;
  // The GPUs that this process may use, as the driver reads CUDA_VISIBLE_DEVICES.
  std::vector<DeviceFacts> visibleDevices() const;
};

}  // namespace pool::cuda
