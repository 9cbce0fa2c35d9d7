#include "virtual_gpus/machine.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "interposing/text.h"

namespace pool::virtual_gpus {
namespace {

std::atomic<bool> isSettled;

// The last value is kept for a test that empties its environment. libc never frees it.
const char* gpuList() {
  static std::atomic<const char*> last;
  const char* list = isSettled ? nullptr : readVariable("VITEST_NCCL_VIRTUAL_DEVICES");
  if (list != nullptr) last = list;
  return last;
}

// A fork of the fork server gets its variables afterwards.
__attribute__((constructor)) void readAtStart() {
  gpuList();
  pthread_atfork(nullptr, nullptr, [] { isSettled = false; });
}

}  // namespace

char* readVariable(const char* name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
    size_t length = 0;
    while (name[length] != '\0' && name[length] == (*entry)[length]) length++;
    if (length > 0 && name[length] == '\0' && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

bool readEntry(const char* list, int index, Name& entry) {
  if (index < 0 || index >= kMostDevices) return false;
  for (; index > 0 && list != nullptr; index--) {
    list = std::strchr(list, ',');
    if (list != nullptr) list++;
  }
  if (list == nullptr) return false;
  list += std::strspn(list, " ");
  std::snprintf(entry.data(), entry.size(), "%.*s", static_cast<int>(std::strcspn(list, ", ")),
                list);
  return true;
}

void settleGpuList() {
  gpuList();
  isSettled = true;
}

bool hasVirtualGpus() { return gpuList() != nullptr; }

int gpuCount() {
  int count = 0;
  for (Name entry; readEntry(gpuList(), count, entry);) count++;
  return count;
}

Name realUuidOf(int gpu) {
  Name uuid{};
  readEntry(gpuList(), gpu, uuid);
  return uuid;
}

int placeOnRealGpu(int gpu) {
  const Name real = realUuidOf(gpu);
  int place = 0;
  for (int earlier = 0; earlier < gpu; earlier++) {
    if (isSame(realUuidOf(earlier).data(), real.data())) place++;
  }
  return place;
}

Name uuidOf(int gpu) {
  Name uuid = realUuidOf(gpu);
  char* digits = uuid.data() + std::strlen("GPU-");
  std::array<char, 3> byte{digits[0], digits[1], '\0'};
  const auto changed =
      static_cast<unsigned char>(std::strtol(byte.data(), nullptr, 16) ^ placeOnRealGpu(gpu));
  std::snprintf(byte.data(), byte.size(), "%02x", changed);
  std::memcpy(digits, byte.data(), 2);
  return uuid;
}

int findByUuid(const char* start) {
  const int count = *start == '\0' ? 0 : gpuCount();
  for (int gpu = 0; gpu < count; gpu++) {
    if (startsWith(uuidOf(gpu).data(), start)) return gpu;
  }
  return -1;
}

}  // namespace pool::virtual_gpus
