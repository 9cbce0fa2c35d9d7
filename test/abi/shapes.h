#pragma once

#include <cstddef>
#include <type_traits>

// Two types are passed alike if they are both pointers, both whole numbers or both structs, of one
// size.
template <typename T>
constexpr size_t kShape =
    (sizeof(T) * 4) + (std::is_pointer_v<T> ? 1 : 0) + (std::is_class_v<T> ? 2 : 0);

template <typename R, typename... A, typename S, typename... B>
constexpr bool isCalledAlike(R (*)(A...), S (*)(B...)) {
  return kShape<R> == kShape<S> && ((kShape<A> == kShape<B>) && ...);
}
