#include "interposing/files.h"

#include <cstdint>
#include <cstring>

namespace pool {
namespace {

// Stops at the first file for which `isWanted` is true, and gives that.
template <typename IsWanted>
dl_phdr_info search(IsWanted isWanted) {
  struct Search {
    IsWanted isWanted;
    dl_phdr_info found;
  } state{isWanted, {}};
  const auto visit = [](dl_phdr_info* file, size_t /*size*/, void* data) {
    auto* own = static_cast<Search*>(data);
    if (!own->isWanted(*file)) return 0;
    own->found = *file;
    return 1;
  };
  dl_iterate_phdr(visit, &state);
  return state.found;
}

}  // namespace

dl_phdr_info fileOf(const void* address) {
  return search([address](const dl_phdr_info& file) {
    for (int index = 0; index < file.dlpi_phnum; index++) {
      const ElfW(Phdr)& segment = file.dlpi_phdr[index];
      const auto offset = reinterpret_cast<uintptr_t>(address) - file.dlpi_addr - segment.p_vaddr;
      if (segment.p_type == PT_LOAD && offset < segment.p_memsz) return true;
    }
    return false;
  });
}

const char* findFile(const char* text, int skipped) {
  const auto isWanted = [&](const dl_phdr_info& file) {
    return std::strstr(file.dlpi_name, text) != nullptr && skipped-- == 0;
  };
  return search(isWanted).dlpi_name;
}

unsigned long long countLoads() {
  return search([](const dl_phdr_info& /*file*/) { return true; }).dlpi_adds;
}

}  // namespace pool
