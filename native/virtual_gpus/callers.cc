#include "virtual_gpus/callers.h"

#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>

#include "interposing/files.h"
#include "interposing/text.h"

namespace pool::virtual_gpus {
namespace {

// The starts of the names of files that use private tables and hold no runtime.
constexpr std::array kTools{"libcuda.so", "libcudadebugger", "libnvidia-",       "nvidia-",
                            "libcupti",   "libsanitizer-",   "libToolsInjection"};

// A static runtime's symbols are hidden, but the texts of cudaGetErrorString show that it is there.
constexpr const char* kRuntimeText = "linear filtering not supported for non-float type";

const char* baseName(const dl_phdr_info& file) {
  if (*file.dlpi_name == '\0') return program_invocation_short_name;
  const char* slash = std::strrchr(file.dlpi_name, '/');
  return slash == nullptr ? file.dlpi_name : slash + 1;
}

template <typename T>
bool readAt(int descriptor, size_t offset, T& value) {
  return pread(descriptor, &value, sizeof value, static_cast<off_t>(offset)) == sizeof value;
}

bool findConstants(int descriptor, ElfW(Shdr) & section) {
  ElfW(Ehdr) header{};
  ElfW(Shdr) names{};
  const auto readSection = [&](size_t index, ElfW(Shdr) & into) {
    return readAt(descriptor, header.e_shoff + (index * sizeof into), into);
  };
  if (!readAt(descriptor, 0, header) || !readSection(header.e_shstrndx, names)) return false;
  for (size_t index = 0; index < header.e_shnum && readSection(index, section); index++) {
    std::array<char, sizeof ".rodata"> name{};
    const bool hasName = readAt(descriptor, names.sh_offset + section.sh_name, name);
    if (hasName && std::memcmp(name.data(), ".rodata", name.size()) == 0) return true;
  }
  return false;
}

// Beside its constants, a file can hold gigabytes of kernels. Only its headers on disk tell them
// apart, so a file that has moved is searched whole.
bool holdsRuntime(const dl_phdr_info& file) {
  const char* path = *file.dlpi_name == '\0' ? "/proc/self/exe" : file.dlpi_name;
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  ElfW(Shdr) constants{};
  const bool hasConstants = descriptor >= 0 && findConstants(descriptor, constants);
  if (descriptor >= 0) close(descriptor);

  for (int index = 0; index < file.dlpi_phnum; index++) {
    const ElfW(Phdr)& segment = file.dlpi_phdr[index];
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    uintptr_t start = segment.p_vaddr;
    uintptr_t end = start + segment.p_filesz;
    if (hasConstants && constants.sh_addr > start) start = constants.sh_addr;
    if (hasConstants && constants.sh_addr + constants.sh_size < end) {
      end = constants.sh_addr + constants.sh_size;
    }
    const auto* bytes = reinterpret_cast<const void*>(file.dlpi_addr + start);
    if (start < end && memmem(bytes, end - start, kRuntimeText, std::strlen(kRuntimeText))) {
      return true;
    }
  }
  return false;
}

bool judge(const dl_phdr_info& file) {
  for (const char* tool : kTools) {
    if (startsWith(baseName(file), tool)) return true;
  }
  return holdsRuntime(file);
}

// The address alone could be that of a library that has since been closed.
uint64_t hashOf(const dl_phdr_info& file) {
  uint64_t hash = file.dlpi_addr;
  for (const char* letter = file.dlpi_name; *letter != '\0'; letter++)
    hash = (hash * 131) + *letter;
  return hash;
}

}  // namespace

bool isDriver(const void* caller) {
  const dl_phdr_info file = fileOf(caller);
  return file.dlpi_name != nullptr && startsWith(baseName(file), "libcuda.so");
}

bool needsRealDevices(const void* caller) {
  // Each holds a file's hash, a bit that marks it as used, and the answer in the lowest bit.
  static std::array<std::atomic<uint64_t>, 256> answers;
  const dl_phdr_info file = fileOf(caller);
  if (file.dlpi_name == nullptr) return false;
  const uint64_t key = (hashOf(file) << 2U) | 2U;
  for (auto& slot : answers) {
    uint64_t answer = slot;
    if ((answer | 1U) == (key | 1U)) return (answer & 1U) != 0;
    if (answer != 0) continue;
    const bool needs = judge(file);
    slot.compare_exchange_strong(answer, key | (needs ? 1U : 0U));
    return needs;
  }
  return judge(file);
}

}  // namespace pool::virtual_gpus
