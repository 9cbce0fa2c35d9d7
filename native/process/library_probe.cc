// Preloaded into launched programs. As a process starts and as it exits, this adds the path of each
// libnccl in it to $VITEST_NCCL_PROBE_DIR/libraries. It keeps nothing open, and replaces nothing.

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "process/crash_handler.h"

namespace {

// Copied at the start, since a program may change its environment.
std::array<char, PATH_MAX> listPath{};

int noteIfNccl(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  std::array<char, PATH_MAX> real{};
  if (std::strstr(object->dlpi_name, "libnccl.so") == nullptr ||
      realpath(object->dlpi_name, real.data()) == nullptr) {
    return 0;
  }
  const int list = open(listPath.data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (list < 0) return 0;
  dprintf(list, "%s\n", real.data());
  close(list);
  return 0;
}

__attribute__((destructor)) void noteLibraries() {
  const int earlier = errno;
  if (listPath[0] != '\0') dl_iterate_phdr(noteIfNccl, nullptr);
  errno = earlier;
}

__attribute__((constructor)) void begin() {
  const char* folder = std::getenv("VITEST_NCCL_PROBE_DIR");
  if (folder != nullptr) std::snprintf(listPath.data(), listPath.size(), "%s/libraries", folder);
  noteLibraries();
}

}  // namespace

// Python calls this, through ctypes.
extern "C" __attribute__((visibility("default"))) void vitest_nccl_report_crashes(int descriptor) {
  pool::installCrashHandler(descriptor);
}
