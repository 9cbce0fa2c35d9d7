#include "virtual_gpus/devices.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace pool::virtual_gpus {
namespace {

// The largest world, and more than a UUID's length.
constexpr int kMostDevices = 256;
constexpr int kLongestName = 64;
constexpr const char* kDevices = "VITEST_NCCL_VIRTUAL_DEVICES";
constexpr const char* kVisible = "CUDA_VISIBLE_DEVICES";

struct Entry {
  const char* text;
  size_t length;
};

using Entries = std::array<Entry, kMostDevices>;

bool isEnabled = false;
int count = 0;
std::array<int, kMostDevices> realOrdinals{};
std::array<char, size_t{kMostDevices} * kLongestName> realList{};
pthread_once_t once = PTHREAD_ONCE_INIT;
thread_local int current = 0;

char* readVariable(const char* name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
    size_t length = 0;
    while (name[length] != '\0' && name[length] == (*entry)[length]) length++;
    if (length > 0 && name[length] == '\0' && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

int split(const char* list, Entries& entries) {
  int found = 0;
  for (const char* rest = list; found < kMostDevices; rest++) {
    rest += std::strspn(rest, " ");
    entries[found++] = {rest, std::strcspn(rest, ", ")};
    rest = std::strchr(rest, ',');
    if (rest == nullptr) break;
  }
  return found;
}

bool isPrefix(const Entry& prefix, const Entry& whole) {
  return prefix.length > 0 && prefix.length <= whole.length &&
         std::strncmp(prefix.text, whole.text, prefix.length) == 0;
}

// By its number, or by the start of its UUID.
const Entry* findDevice(const Entry& wanted, const Entries& all, int total) {
  char* end = nullptr;
  const long number = std::strtol(wanted.text, &end, 10);
  if (end != wanted.text) return number >= 0 && number < total ? &all[number] : nullptr;
  for (int index = 0; index < total; index++) {
    if (isPrefix(wanted, all[index])) return &all[index];
  }
  return nullptr;
}

void readDevices() {
  static Entries all;
  static Entries wanted;
  static Entries real;
  const char* devices = readVariable(kDevices);
  const char* visible = readVariable(kVisible);
  isEnabled = devices != nullptr;
  if (!isEnabled) return;
  const int total = split(devices, all);
  const int asked = visible == nullptr ? total : split(visible, wanted);
  int realCount = 0;
  size_t written = 0;
  // As CUDA does, it stops at the first entry that names no device.
  for (; count < asked; count++) {
    const Entry* device = visible == nullptr ? &all[count] : findDevice(wanted[count], all, total);
    if (device == nullptr || device->length >= kLongestName - 1) break;
    int ordinal = 0;
    while (ordinal < realCount &&
           !(real[ordinal].length == device->length && isPrefix(real[ordinal], *device))) {
      ordinal++;
    }
    realOrdinals[count] = ordinal;
    if (ordinal < realCount) continue;
    written += std::snprintf(&realList[written], kLongestName, "%s%.*s", realCount > 0 ? "," : "",
                             static_cast<int>(device->length), device->text);
    real[realCount++] = *device;
  }
}

// Each process poses as a node of its own, which is how NCCL lets several share a GPU.
char* ownHostId(const char* inherited) {
  static thread_local std::array<char, kLongestName> id{};
  std::snprintf(id.data(), id.size(), "%d-%s", getpid(), inherited);
  return id.data();
}

}  // namespace

// A program may set its variables at any time before it first uses CUDA.
bool isOn() {
  pthread_once(&once, readDevices);
  return isEnabled;
}

int visibleCount() { return count; }

int toReal(int device) {
  if (!isOn() || device < 0) return device;
  return device < count ? realOrdinals[device] : kMostDevices;
}

int toVirtual(int real) {
  if (!isOn()) return real;
  if (toReal(current) == real) return current;
  for (int device = 0; device < count; device++) {
    if (realOrdinals[device] == real) return device;
  }
  return real;
}

void setCurrent(int device) { current = device; }

bool startsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) text++, prefix++;
  return *prefix == '\0';
}

bool isSame(const char* left, const char* right) {
  return startsWith(left, right) && startsWith(right, left);
}

bool isInFile(const void* address, const char* prefix) {
  Dl_info info{};
  if (dladdr(address, &info) == 0 || info.dli_fname == nullptr) return false;
  const char* slash = std::strrchr(info.dli_fname, '/');
  return startsWith(slash == nullptr ? info.dli_fname : slash + 1, prefix);
}

}  // namespace pool::virtual_gpus

// The environment itself stays as it is, so children inherit the virtual list and not the real one.
extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  using namespace pool::virtual_gpus;
  char* value = readVariable(name);
  const bool isHostId = value != nullptr && isSame(name, "NCCL_HOSTID");
  if (!(isHostId || isSame(name, kVisible)) || readVariable(kDevices) == nullptr) return value;
  if (isHostId) return ownHostId(value);
  return isInFile(__builtin_return_address(0), "libcuda.so") && isOn() ? realList.data() : value;
}
