#include "interposing/real.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <cstring>
#include <initializer_list>

#include "interposing/text.h"

namespace pool {
namespace {

struct Library {
  const char* functionPrefix;
  const char* file;
  int error;
};

constexpr std::array kLibraries{
    Library{"cuda", "/libcudart", 100},       // cudaErrorNoDevice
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

struct ByName {
  const char* file;
  int toSkip;
  const char* path;
};

int matchLibrary(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto* search = static_cast<ByName*>(data);
  if (std::strstr(object->dlpi_name, search->file) == nullptr || search->toSkip-- > 0) return 0;
  search->path = object->dlpi_name;
  return 1;
}

// Python loads its extensions, and so their CUDA, where RTLD_NEXT does not look. The library stays
// open, since its address is kept.
void* findReal(const char* name) {
  void* found = realLookup()(RTLD_NEXT, name);
  for (int skipped = 0; found == nullptr; skipped++) {
    ByName search{libraryOf(name).file, skipped, nullptr};
    if (dl_iterate_phdr(matchLibrary, &search) == 0) break;
    if (void* library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD)) {
      found = realLookup()(library, name);
    }
  }
  return found;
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

}  // namespace pool
