#pragma once

#include <csignal>
#include <vector>

namespace pool {

// On a fatal signal, writes the faulting thread's stack to `descriptor`, then lets the signal
// take its course. The lines are "fault SIGNAL CODE ADDRESS", then "OFFSET\tSYMBOL\tFILE" for
// each frame, with numbers in hexadecimal.
void installCrashHandler(int descriptor);

// Gives the calling thread room to report an overflow of its own stack.
inline void reserveSignalStack() {
  constexpr size_t kBytes = size_t{256} << 10U;
  thread_local std::vector<char> memory(kBytes);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
}

}  // namespace pool
