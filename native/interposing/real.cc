#include "interposing/real.h"

#include <dlfcn.h>

#include <array>
#include <initializer_list>

#include "interposing/files.h"
#include "interposing/text.h"

namespace pool {
namespace {

struct Library {
  const char* functionPrefix;
  const char* file;
  int error;
};

constexpr const char* kRuntime = "/libcudart";

constexpr std::array kLibraries{
    Library{"cuda", kRuntime, 100},  // cudaErrorNoDevice
    Library{"__cuda", kRuntime, 100},
    Library{"nvml", "/libnvidia-ml.so", 12},  // NVML_ERROR_LIBRARY_NOT_FOUND
    Library{"nccl", "/libnccl", 2},           // ncclSystemError
    Library{"cu", "/libcuda.so", 100},        // CUDA_ERROR_NO_DEVICE
};

const Library& libraryOf(const char* name) {
  for (const Library& library : kLibraries) {
    if (startsWith(name, library.functionPrefix)) return library;
  }
  return kLibraries.back();
}

// The search covers the file at `path` and the libraries that it links to. The file stays open,
// since addresses are kept.
void* findThrough(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  return library == nullptr ? nullptr : realLookup()(library, name);
}

// Python loads its extensions, and so their CUDA, where RTLD_NEXT does not look.
void* findReal(const char* name) {
  void* found = realLookup()(RTLD_NEXT, name);
  for (int skipped = 0; found == nullptr; skipped++) {
    const char* path = findFile(libraryOf(name).file, skipped);
    if (path == nullptr) break;
    found = findThrough(path, name);
  }
  return found;
}

bool hasSeveral(const Library& library) {
  // The count of loads at the last look, with the answer in the lowest bit.
  static std::array<std::atomic<unsigned long long>, kLibraries.size()> looks;
  auto& last = looks[&library - kLibraries.data()];
  const auto loads = countLoads();
  if (last >> 1U != loads) last = (loads << 1U) | (findFile(library.file, 1) == nullptr ? 0U : 1U);
  return (last & 1U) != 0;
}

}  // namespace

Lookup realLookup() {
  static std::atomic<void*> found;
  // glibc 2.34 moved it, and the two older names are x86-64's and Arm's.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (found == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Lookup>(found.load());
}

int errorWithout(const char* name) { return libraryOf(name).error; }

void* RealFunction::address() {
  if (address_ == nullptr) address_ = findReal(name_);
  return address_;
}

void* RealFunction::addressFor(const void* caller) {
  const Library& library = libraryOf(name_);
  if (!hasSeveral(library)) return address();
  // Only the runtime's symbols have versions. For other libraries, a global copy serves everyone.
  void* global = library.file == kRuntime ? nullptr : realLookup()(RTLD_NEXT, name_);
  if (global != nullptr) return global;
  const char* path = fileOf(caller).dlpi_name;
  void* own = path == nullptr || *path == '\0' ? nullptr : findThrough(path, name_);
  return own == nullptr ? address() : own;
}

}  // namespace pool
