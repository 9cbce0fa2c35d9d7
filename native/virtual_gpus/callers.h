#pragma once

// Questions about the file that holds the code at an address.

namespace pool::virtual_gpus {

bool isDriver(const void* caller);

// A CUDA runtime and NVIDIA's tools reach the driver through private tables, which know only the
// real devices. So every file that holds one of them must get the real devices from all functions.
bool needsRealDevices(const void* caller);

}  // namespace pool::virtual_gpus
