// Compiles only if native/virtual_gpus/calls.cc agrees with the CUDA headers on the include path.

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

#include "shapes.h"
#include "types.inc"

static_assert(CUDART_VERSION / 1000 == MAJOR);

static_assert(kNoDevice == cudaErrorNoDevice && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kMulticastSupported == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
static_assert(kOnDevice == CU_MEM_LOCATION_TYPE_DEVICE);

static_assert(sizeof(Location) == sizeof(CUmemLocation));
static_assert(offsetof(Location, id) == offsetof(CUmemLocation, id));
static_assert(sizeof(AllocationProperties) == sizeof(CUmemAllocationProp));
static_assert(offsetof(AllocationProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(sizeof(Access) == sizeof(CUmemAccessDesc));
static_assert(offsetof(Access, location) == offsetof(CUmemAccessDesc, location));
static_assert(offsetof(PointerAttributes, device) == offsetof(cudaPointerAttributes, device));

#define CALL(name, parameters) \
  static_assert(isCalledAlike(static_cast<int(*) parameters>(nullptr), &name), #name)
#include "calls.inc"
