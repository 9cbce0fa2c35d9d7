// Compiles only if native/virtual_gpus agrees with the CUDA headers on the include path.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <nvml.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "virtual_gpus/nvml_handles.h"
#include "virtual_gpus/structs.h"

using namespace pool::virtual_gpus;

static_assert(CUDART_VERSION / 1000 == MAJOR);

#define VALUE(ours, driver, runtime) static_assert(ours == driver && ours == runtime)
VALUE(kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE, cudaMemLocationTypeDevice);
VALUE(kPointerOperand, CU_MEMCPY_OPERAND_TYPE_POINTER, cudaMemcpyOperandTypePointer);
VALUE(kAllocationNode, CU_GRAPH_NODE_TYPE_MEM_ALLOC, cudaGraphNodeTypeMemAlloc);
VALUE(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, cudaErrorMemoryAllocation);
static_assert(kMulticastSupported == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
static_assert(kDeviceOfPointer == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kUuidInProperties == offsetof(cudaDeviceProp, uuid));
static_assert(kNvmlInvalidArgument == NVML_ERROR_INVALID_ARGUMENT);
static_assert(kP2pNotSupported == NVML_P2P_STATUS_NOT_SUPPORTED);
static_assert(kUuidAsText == NVML_UUID_TYPE_ASCII);

#define SIZE(Ours, Theirs) static_assert(sizeof(Ours) == sizeof(Theirs))
#define MEMBER(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs))

template <typename Place, typename Pool, typename Grant, typename Allocation, typename Node,
          typename Attributes, typename Copy>
struct InBoth {
  SIZE(Location, Place);
  MEMBER(Location, id, Place, id);
  SIZE(PoolProperties, Pool);
  MEMBER(PoolProperties, location, Pool, location);
  SIZE(Access, Grant);
  MEMBER(Access, location, Grant, location);
  SIZE(AllocationNode, Allocation);
  MEMBER(AllocationNode, pool, Allocation, poolProps);
  MEMBER(AllocationNode, accesses, Allocation, accessDescs);
  MEMBER(AllocationNode, accessCount, Allocation, accessDescCount);
  MEMBER(GraphNode, allocation, Node, alloc);
  SIZE(CopyAttributes, Attributes);
  MEMBER(CopyAttributes, source, Attributes, srcLocHint);
  MEMBER(CopyAttributes, target, Attributes, dstLocHint);
  SIZE(BatchCopy, Copy);
  MEMBER(BatchCopy, source.location, Copy, src.op.ptr.locHint);
  MEMBER(BatchCopy, target.type, Copy, dst.type);
  MEMBER(BatchCopy, target.location, Copy, dst.op.ptr.locHint);
};

template struct InBoth<CUmemLocation, CUmemPoolProps, CUmemAccessDesc, CUDA_MEM_ALLOC_NODE_PARAMS,
                       CUgraphNodeParams, CUmemcpyAttributes, CUDA_MEMCPY3D_BATCH_OP>;
template struct InBoth<cudaMemLocation, cudaMemPoolProps, cudaMemAccessDesc, cudaMemAllocNodeParams,
                       cudaGraphNodeParams, cudaMemcpyAttributes, cudaMemcpy3DBatchOp>;

SIZE(AllocationProperties, CUmemAllocationProp);
MEMBER(AllocationProperties, location, CUmemAllocationProp, location);
SIZE(PeerCopy, cudaMemcpy3DPeerParms);
MEMBER(PeerCopy, sourceDevice, cudaMemcpy3DPeerParms, srcDevice);
MEMBER(PeerCopy, targetDevice, cudaMemcpy3DPeerParms, dstDevice);
MEMBER(PointerAttributes, device, cudaPointerAttributes, device);
MEMBER(NvmlUuid, type, nvmlUUID_t, type);
MEMBER(NvmlUuid, value, nvmlUUID_t, value);

template <typename... Parameters>
constexpr bool kFitsWords =
    sizeof...(Parameters) <= std::tuple_size_v<Words> &&
    ((sizeof(Parameters) <= sizeof(Word) && !std::is_floating_point_v<Parameters>) && ...);

#include "parameters.inc"
