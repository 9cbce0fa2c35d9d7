// As a process starts and as it exits, records the path of each libnccl in it.

#include <link.h>

#include <cstring>

#include "probe/folder.h"

namespace pool::probe {
namespace {

int noteIfNccl(dl_phdr_info* object, size_t /*size*/, void* /*unused*/) {
  std::array<char, PATH_MAX> real{};
  if (std::strstr(object->dlpi_name, "libnccl.so") != nullptr &&
      realpath(object->dlpi_name, real.data()) != nullptr) {
    appendLine("libraries", "%s\n", real.data());
  }
  return 0;
}

__attribute__((destructor)) void noteLibraries() {
  const int earlier = errno;
  dl_iterate_phdr(noteIfNccl, nullptr);
  errno = earlier;
}

__attribute__((constructor)) void watchLibraries() {
  if (findFolder()) noteLibraries();
}

}  // namespace
}  // namespace pool::probe
