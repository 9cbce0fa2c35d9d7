#include "virtual_gpus/owners.h"

#include <search.h>

#include <cstdlib>

namespace pool::virtual_gpus {
namespace {

struct Range {
  uintptr_t start;
  uintptr_t end;
  int device;
};

// Ranges that overlap count as equal, and the tree never holds two such.
int compare(const void* left, const void* right) {
  const auto* first = static_cast<const Range*>(left);
  const auto* second = static_cast<const Range*>(right);
  if (first->end <= second->start) return -1;
  return second->end <= first->start ? 1 : 0;
}

Range* findOverlap(void* const* tree, const Range& range) {
  void* node = tfind(&range, tree, compare);
  return node == nullptr ? nullptr : *static_cast<Range**>(node);
}

void dropOverlaps(void** tree, const Range& range) {
  while (Range* old = findOverlap(tree, range)) {
    tdelete(old, tree, compare);
    std::free(old);
  }
}

}  // namespace

void Owners::remember(uintptr_t start, size_t size, int device) {
  auto* range = size == 0 ? nullptr : static_cast<Range*>(std::malloc(sizeof(Range)));
  if (range == nullptr) return;
  *range = {start, start + size, device};
  pthread_mutex_lock(&lock_);
  dropOverlaps(&tree_, *range);
  if (tsearch(range, &tree_, compare) == nullptr) std::free(range);
  pthread_mutex_unlock(&lock_);  // NOLINT(clang-analyzer-unix.Malloc): the tree holds the range.
}

void Owners::forget(uintptr_t start, size_t size) {
  pthread_mutex_lock(&lock_);
  dropOverlaps(&tree_, {start, start + size, -1});
  pthread_mutex_unlock(&lock_);
}

int Owners::find(uintptr_t number) {
  pthread_mutex_lock(&lock_);
  const Range* range = findOverlap(&tree_, {number, number + 1, -1});
  const int device = range == nullptr ? -1 : range->device;
  pthread_mutex_unlock(&lock_);
  return device;
}

}  // namespace pool::virtual_gpus
