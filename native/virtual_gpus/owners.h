#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>

namespace pool::virtual_gpus {

// Which virtual device each range of numbers belongs to.
class Owners {
 public:
  // The new range replaces any that it overlaps.
  void remember(uintptr_t start, size_t size, int device);
  // Drops every range that overlaps this one.
  void forget(uintptr_t start, size_t size);
  // Gives -1 if no range holds the number.
  int find(uintptr_t number);

 private:
  void* tree_ = nullptr;
  pthread_mutex_t lock_ = PTHREAD_MUTEX_INITIALIZER;
};

inline Owners addressOwners;
// Of the handles that cuMemCreate gives.
inline Owners handleOwners;

}  // namespace pool::virtual_gpus
