// A stand-in for the CUDA runtime, over listing-driver.cc. A device's name is its UUID.

extern "C" {
int cuDeviceGetCount(int* count);
void nameDevice(char* name, int device);
int openDevice(int device);
}

namespace {

constexpr int kInvalidDevice = 101;
thread_local int current = 0;

bool exists(int device) {
  int count = 0;
  cuDeviceGetCount(&count);
  return device >= 0 && device < count;
}

}  // namespace

extern "C" {

int cudaGetDeviceCount(int* count) { return cuDeviceGetCount(count); }

int cudaSetDevice(int device) {
  if (!exists(device)) return kInvalidDevice;
  current = device;
  return openDevice(device);
}

int cudaGetDevice(int* device) {
  *device = current;
  return 0;
}

int cudaGetDeviceProperties(char* properties, int device) {
  if (!exists(device)) return kInvalidDevice;
  nameDevice(properties, device);
  return 0;
}

int cudaDeviceCanAccessPeer(int* value, int device, int peer) {
  *value = device != peer ? 1 : 0;
  return exists(device) && exists(peer) ? 0 : kInvalidDevice;
}
}
