#pragma once

#include <csignal>
#include <vector>

namespace pool {

// Where a crash trace goes. Both are called inside the signal's handler.
struct TraceTarget {
  int (*begin)(int signal);
  void (*end)(int descriptor);
};

// On a fatal signal, writes the faulting thread's stack, then lets the signal take its course. The
// lines are "fault SIGNAL CODE ADDRESS", then "OFFSET\tSYMBOL\tFILE" for each frame, with numbers
// in hexadecimal. Call it once.
void installCrashHandler(TraceTarget target);

// For a signal's handler to call directly. It writes the lines of the frames alone.
void writeInterruptedStack(int descriptor);

// Gives the calling thread room to report an overflow of its own stack.
inline void reserveSignalStack() {
  constexpr size_t kBytes = size_t{256} << 10U;
  thread_local std::vector<char> memory(kBytes);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
}

}  // namespace pool
