// Compiles only if our declarations agree with the NCCL and CUDA headers on the include path.

#include <cuda.h>
#include <nccl.h>
#include <nvrtc.h>
#if NCCL_VERSION_CODE >= 22902
#include <nccl_device.h>
#endif

#include <cstddef>
#include <type_traits>

#include "cuda/nvrtc.h"
#include "nccl/library.h"
#include "shapes.h"

namespace ours = pool::nccl;
using pool::DType;
using pool::Reduction;

#define SAME_CALL(member, real) \
  static_assert(isCalledAlike(decltype(member)::Pointer(), decltype (&real)()), #real)
#define NCCL_CALL(member, real) SAME_CALL(ours::Library::member, real)
#define CUDA_CALL(member, real) SAME_CALL(pool::cuda::Driver::member, real)
#define NVRTC_CALL(member, real) SAME_CALL(pool::cuda::Nvrtc::member, real)
#define SAME_VALUE(left, right) \
  static_assert(static_cast<long>(left) == static_cast<long>(right), #right)
#define SAME_FIELD(Ours, Theirs, field)                                   \
  static_assert(offsetof(ours::Ours, field) == offsetof(Theirs, field) && \
                    sizeof(ours::Ours::field) == sizeof(Theirs::field),   \
                #field)

// The test writes one NCCL_CALL or CUDA_CALL for each symbol that native/ declares and this release
// has.
#include "calls.inc"

SAME_VALUE(pool::cuda::kInvalidValue, CUDA_ERROR_INVALID_VALUE);
SAME_VALUE(pool::cuda::kNotFound, CUDA_ERROR_NOT_FOUND);
SAME_VALUE(pool::cuda::kJitErrorLog, CU_JIT_ERROR_LOG_BUFFER);
SAME_VALUE(pool::cuda::kJitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME_VALUE(pool::cuda::kMostThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME_VALUE(pool::cuda::kMostDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME_VALUE(pool::cuda::kArgumentBuffer, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
SAME_VALUE(pool::cuda::kArgumentBufferBytes, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
SAME_VALUE(sizeof(pool::UniqueId), sizeof(ncclUniqueId));
SAME_VALUE(ours::kSuccess, ncclSuccess);
SAME_VALUE(ours::kInProgress, ncclInProgress);
SAME_VALUE(ours::kNoColor, NCCL_SPLIT_NOCOLOR);
SAME_VALUE(ours::kScalarOnHost, ncclScalarHostImmediate);
SAME_VALUE(ours::kUnset, NCCL_CONFIG_UNDEF_INT);
SAME_VALUE(DType::kInt8, ncclInt8);
SAME_VALUE(DType::kUint8, ncclUint8);
SAME_VALUE(DType::kInt32, ncclInt32);
SAME_VALUE(DType::kUint32, ncclUint32);
SAME_VALUE(DType::kInt64, ncclInt64);
SAME_VALUE(DType::kUint64, ncclUint64);
SAME_VALUE(DType::kFloat16, ncclFloat16);
SAME_VALUE(DType::kFloat32, ncclFloat32);
SAME_VALUE(DType::kFloat64, ncclFloat64);
SAME_VALUE(DType::kBfloat16, ncclBfloat16);
SAME_VALUE(Reduction::kSum, ncclSum);
SAME_VALUE(Reduction::kProd, ncclProd);
SAME_VALUE(Reduction::kMax, ncclMax);
SAME_VALUE(Reduction::kMin, ncclMin);
SAME_VALUE(Reduction::kAvg, ncclAvg);
SAME_VALUE(pool::cuda::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(pool::cuda::kNotReady, CUDA_ERROR_NOT_READY);
SAME_VALUE(pool::cuda::kComputeCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME_VALUE(pool::cuda::kComputeCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME_VALUE(pool::cuda::kComputeMode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
SAME_VALUE(pool::cuda::kExclusiveProcess, CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
SAME_VALUE(pool::cuda::kStreamNonBlocking, CU_STREAM_NON_BLOCKING);

constexpr ncclConfig_t kConfig = NCCL_CONFIG_INITIALIZER;
static_assert(sizeof(ours::Config) <= sizeof kConfig && ours::kMagic == kConfig.magic);
SAME_FIELD(Config, ncclConfig_t, version);
SAME_FIELD(Config, ncclConfig_t, blocking);
SAME_FIELD(Config, ncclConfig_t, maxCTAs);
SAME_FIELD(Config, ncclConfig_t, netName);
SAME_FIELD(Config, ncclConfig_t, splitShare);

#if NCCL_VERSION_CODE >= 22700
SAME_VALUE(DType::kFloat8e4m3, ncclFloat8e4m3);
SAME_VALUE(DType::kFloat8e5m2, ncclFloat8e5m2);
SAME_VALUE(ours::kWindowSymmetric, NCCL_WIN_COLL_SYMMETRIC);
SAME_FIELD(Config, ncclConfig_t, trafficClass);
#endif

#if NCCL_VERSION_CODE >= 22902
SAME_VALUE(ours::propertiesSize(NCCL_VERSION_CODE), sizeof(ncclCommProperties_t));
SAME_VALUE(ours::requirementsSize(NCCL_VERSION_CODE), sizeof(ncclDevCommRequirements_t));
SAME_FIELD(Properties, ncclCommProperties_t, deviceApiSupport);
SAME_FIELD(Properties, ncclCommProperties_t, multimemSupport);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginForceEnable);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginContextCount);
#if NCCL_VERSION_CODE <= 22903
SAME_VALUE(offsetof(ours::Properties, narrowGinType), offsetof(ncclCommProperties_t, ginType));
#else
SAME_VALUE(ours::kGinConnectionFull, NCCL_GIN_CONNECTION_FULL);
SAME_FIELD(Properties, ncclCommProperties_t, ginType);
SAME_FIELD(Properties, ncclCommProperties_t, hostRmaSupport);
SAME_FIELD(Properties, ncclCommProperties_t, railedGinType);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginConnectionType);
#endif
#endif

#if NCCL_VERSION_CODE >= 23100
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginTrafficClass);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginVaSignalsRequired);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, ginCustomStride);
SAME_FIELD(Requirements, ncclDevCommRequirements_t, useRuntimeVersion);
#endif
