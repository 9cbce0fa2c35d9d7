#pragma once

// Finds the functions of CUDA, NVML and NCCL that a preloaded library stands before.

#include <atomic>

namespace pool {

using Lookup = void* (*)(void*, const char*);

// libc's dlsym.
Lookup realLookup();

// What the library that has this function answers when it is missing or has no device.
int errorWithout(const char* name);

class RealFunction {
 public:
  explicit constexpr RealFunction(const char* name) : name_(name) {}

  const char* name() const { return name_; }

  // Null until the program has loaded the function's library.
  void* address();

  // A process may have loaded several releases of a library, and each caller needs its own.
  void* addressFor(const void* caller);

  template <typename... Arguments>
  int operator()(Arguments... arguments) {
    return callFor(nullptr, arguments...);
  }

  template <typename... Arguments>
  int callFor(const void* caller, Arguments... arguments) {
    void* function = addressFor(caller);
    if (function == nullptr) return errorWithout(name_);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_{nullptr};
};

}  // namespace pool
