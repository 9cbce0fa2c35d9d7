#include "virtual_gpus/devices.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "interposing/text.h"
#include "virtual_gpus/machine.h"

namespace pool::virtual_gpus {
namespace {

struct Device {
  int gpu;
  int real;
};

int count = 0;
std::array<Device, kMostDevices> devices{};
std::array<char, kMostDevices * sizeof(Name)> realList{};

std::atomic<int> retainedLast{-1};
thread_local int retainedHere = -1;
thread_local int setByRuntime = -1;
thread_local int setByContext = -1;

// The virtual GPU that an entry of CUDA_VISIBLE_DEVICES names, or -1.
int findVisible(const char* list, int index) {
  Name entry{};
  if (!readEntry(list, index, entry)) return -1;
  char* end = nullptr;
  const long number = std::strtol(entry.data(), &end, 10);
  if (end == entry.data()) return findByUuid(entry.data());
  return number >= 0 && number < gpuCount() ? static_cast<int>(number) : -1;
}

void readDevices() {
  const char* visible = readVariable("CUDA_VISIBLE_DEVICES");
  const int most = visible == nullptr ? gpuCount() : kMostDevices;
  int realCount = 0;
  size_t written = 0;
  for (; count < most; count++) {
    const int gpu = visible == nullptr ? count : findVisible(visible, count);
    // CUDA too stops at the first entry that names no device.
    if (gpu < 0) break;
    const Name uuid = realUuidOf(gpu);
    int real = realCount;
    for (int earlier = 0; earlier < count; earlier++) {
      if (isSame(realUuidOf(devices[earlier].gpu).data(), uuid.data()))
        real = devices[earlier].real;
    }
    devices[count] = {gpu, real};
    if (real < realCount) continue;
    written += std::snprintf(&realList[written], realList.size() - written, "%s%s",
                             realCount++ > 0 ? "," : "", uuid.data());
  }
}

}  // namespace

int visibleCount() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, readDevices);
  return count;
}

bool exists(int device) { return device >= 0 && device < visibleCount(); }

int gpuOf(int device) { return devices[device].gpu; }

int toReal(int device) {
  if (device < 0) return device;
  return exists(device) ? devices[device].real : kMostDevices;
}

int toVirtual(int real, int likely) {
  for (const int device : {likely, setByRuntime, setByContext}) {
    if (exists(device) && devices[device].real == real) return device;
  }
  for (int device = 0; exists(device); device++) {
    if (devices[device].real == real) return device;
  }
  return real;
}

char* realVisibleList() {
  visibleCount();
  return realList.data();
}

int currentDevice() {
  if (setByRuntime >= 0) return setByRuntime;
  return setByContext >= 0 ? setByContext : 0;
}

void noteDeviceSet(int device) { setByRuntime = device; }

void noteContextRetained(int device) { retainedLast = retainedHere = device; }

void noteContextSet() { setByContext = retainedHere >= 0 ? retainedHere : retainedLast.load(); }

}  // namespace pool::virtual_gpus
