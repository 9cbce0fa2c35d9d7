#pragma once

// For the functions that the library probe stands before.

#include <dlfcn.h>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace pool::probe {

inline void* findIn(const char* file, const char* name) {
  void* library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* function = dlsym(library, name);
  dlclose(library);
  return function;
}

// Where the loader would have looked: among the global libraries, and then among the caller's own.
inline void* findFor(const void* caller, const char* name) {
  void* real = dlsym(RTLD_NEXT, name);
  Dl_info info{};
  if (real == nullptr && dladdr(caller, &info) != 0 && info.dli_fname[0] != '\0') {
    real = findIn(info.dli_fname, name);
  }
  return real;
}

}  // namespace pool::probe
