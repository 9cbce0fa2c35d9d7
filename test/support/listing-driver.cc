// A stand-in for the CUDA driver that lists LISTED_GPUS devices, or crashes if that is negative.
// It serves the tests of placement and of start-up errors. Nothing can run on it.

#include <cstdlib>
#include <cstring>

namespace {

int listed() { return std::atoi(std::getenv("LISTED_GPUS")); }

int give(int* out, int value) {
  *out = value;
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
  if (listed() < 0) std::abort();
  return 0;
}

// For the stand-in runtime. As with the real one, it is the driver that reads this variable.
const char* visibleGpus() {
  const char* const volatile visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible;
}

int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* count) { return give(count, listed()); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetAttribute(int* value, int, int) { return give(value, 9); }

int cuDeviceGetName(char* name, int length, int) {
  std::strncpy(name, "Listed GPU", length);
  return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int) {
  *bytes = size_t{1} << 30U;
  return 0;
}

int cuDeviceGetUuid(char* uuid, int device) {
  std::memset(uuid, device + 1, 16);
  return 0;
}
}
