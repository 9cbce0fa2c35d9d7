// A stand-in for the CUDA driver, for the tests of placement and of start-up errors. Nothing can
// run on it. As the real one does, it obeys CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER.
//
//   LISTED_GPUS       How many cards it has. It crashes if that is negative.
//   LISTED_INSTANCES  How many MIG instances each card is split into.
//   LISTED_MIXED      The last card on the bus is the fastest, and so by default comes first.
//   LISTED_EXCLUSIVE  A folder for locks. Each device then admits one process.

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int kDeviceUnavailable = 46;
constexpr int kComputeMode = 20;
constexpr int kExclusiveProcess = 3;

// A UUID is one byte, repeated: the instance's number from 1, if there is one, then the card's.
struct Device {
  int card;
  int instance;

  int byte() const { return instance * 16 + card; }

  std::string name() const {
    char text[8];
    std::snprintf(text, sizeof text, "%s-%02x", instance > 0 ? "MIG" : "GPU", byte());
    return text;
  }
};

std::string variable(const char* name) { return std::getenv(name) ? std::getenv(name) : ""; }

std::vector<Device> installed() {
  const int instances = std::atoi(variable("LISTED_INSTANCES").c_str());
  std::vector<Device> all;
  for (int card = 1; card <= std::atoi(variable("LISTED_GPUS").c_str()); card++) {
    for (int instance = std::min(instances, 1); instance <= instances; instance++) {
      all.push_back({card, instance});
    }
  }
  if (std::getenv("LISTED_MIXED") && variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    std::reverse(all.begin(), all.end());
  }
  return all;
}

// It stops at the first entry that names no device.
std::vector<Device> visible() {
  const std::vector<Device> all = installed();
  const char* filter = std::getenv("CUDA_VISIBLE_DEVICES");
  if (filter == nullptr) return all;
  std::vector<Device> shown;
  std::istringstream list(filter);
  for (std::string entry; std::getline(list, entry, ',');) {
    size_t index = 0;
    while (index < all.size() && entry != std::to_string(index) &&
           entry.substr(0, 6) != all[index].name()) {
      index++;
    }
    if (index == all.size()) break;
    shown.push_back(all[index]);
  }
  return shown;
}

int give(int* out, int value) {
  *out = value;
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned) {
  if (variable("LISTED_GPUS")[0] == '-') std::abort();
  return 0;
}

int cuDriverGetVersion(int* version) { return give(version, 13000); }
int cuDeviceGetCount(int* count) { return give(count, static_cast<int>(visible().size())); }
int cuDeviceGet(int* device, int ordinal) { return give(device, ordinal); }

int cuDeviceGetAttribute(int* value, int attribute, int) {
  if (attribute != kComputeMode) return give(value, 9);
  return give(value, std::getenv("LISTED_EXCLUSIVE") ? kExclusiveProcess : 0);
}

int cuDeviceGetName(char* name, int length, int) {
  std::strncpy(name, "Listed GPU", length);
  return 0;
}

int cuDeviceTotalMem_v2(size_t* bytes, int) {
  *bytes = size_t{1} << 30U;
  return 0;
}

int cuDeviceGetUuid(char* uuid, int device) {
  std::memset(uuid, visible()[device].card, 16);
  return 0;
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  std::memset(uuid, visible()[device].byte(), 16);
  return 0;
}

// These two are for the stand-in runtime.
void nameDevice(char* name, int device) { std::strcpy(name, visible()[device].name().c_str()); }

int openDevice(int device) {
  static std::vector<std::string> held;
  const std::string lock = variable("LISTED_EXCLUSIVE") + "/" + visible()[device].name();
  if (!std::getenv("LISTED_EXCLUSIVE") || std::count(held.begin(), held.end(), lock)) return 0;
  if (flock(open(lock.c_str(), O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB) != 0) {
    return kDeviceUnavailable;
  }
  held.push_back(lock);
  return 0;
}
}
