// A stand-in for the CUDA runtime, over listing-driver.cc. A device's properties are its UUID.

#include <cstring>
#include <sstream>
#include <string>
#include <vector>

extern "C" const char* visibleGpus();

namespace {

constexpr int kInvalidDevice = 101;
thread_local int current = 0;

std::vector<std::string> gpus() {
  std::vector<std::string> all;
  std::istringstream list(visibleGpus());
  for (std::string uuid; std::getline(list, uuid, ',');) all.push_back(uuid);
  return all;
}

bool exists(int device) { return device >= 0 && device < static_cast<int>(gpus().size()); }

}  // namespace

extern "C" {

int cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(gpus().size());
  return 0;
}

int cudaSetDevice(int device) {
  if (!exists(device)) return kInvalidDevice;
  current = device;
  return 0;
}

int cudaGetDevice(int* device) {
  *device = current;
  return 0;
}

int cudaGetDeviceProperties(char* uuid, int device) {
  if (!exists(device)) return kInvalidDevice;
  std::strcpy(uuid, gpus()[device].c_str());
  return 0;
}

int cudaDeviceCanAccessPeer(int* value, int device, int peer) {
  *value = device != peer ? 1 : 0;
  return exists(device) && exists(peer) ? 0 : kInvalidDevice;
}
}
