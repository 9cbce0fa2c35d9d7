#pragma once

// A call on its way to the real function.
//
// On x86-64 and Arm, an integer, a pointer or a struct of up to 8 bytes takes one word of the
// arguments. So one signature serves every function of the table, and a function that takes fewer
// words ignores the rest.

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

namespace pool::virtual_gpus {

using Word = uintptr_t;
using Words = std::array<Word, 10>;

struct Call;

// A rule changes arguments, lets the call proceed, and then changes results.
using Rule = int (*)(const Call&);

struct Call {
  Words words;
  // The rules that are still to apply, up to a null.
  const Rule* rules;
  void* real;

  int number(int at) const { return static_cast<int>(words[at]); }

  template <typename T>
  T* pointer(int at) const {
    return reinterpret_cast<T*>(words[at]);
  }

  Call with(int at, Word word) const {
    Call changed = *this;
    changed.words[at] = word;
    return changed;
  }

  Call with(int at, const void* address) const { return with(at, reinterpret_cast<Word>(address)); }

  int callReal() const {
    return std::apply(
        [this](auto... each) {
          return reinterpret_cast<int (*)(decltype(each)...)>(real)(each...);
        },
        words);
  }

  int proceed() const {
    return *rules == nullptr ? callReal() : (*rules)({words, rules + 1, real});
  }

  // Runs `next` if the call succeeds.
  template <typename Next>
  int proceedThen(Next next) const {
    const int result = proceed();
    if (result == 0) next();
    return result;
  }
};

}  // namespace pool::virtual_gpus
