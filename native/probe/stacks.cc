// Writes a process's stacks when it crashes, and when the pool asks.

#include <sys/syscall.h>

#include <csignal>

#include "probe/folder.h"
#include "process/crash_handler.h"

namespace pool::probe {
namespace {

// Real-time signals, which programs leave alone. src/shared/programs/stack-dumps.ts has the same.
constexpr int kPythonStackSignal = 60;
constexpr int kNativeStackSignal = 61;
constexpr unsigned kUnwindSeconds = 3;

int fatalSignal = 0;

void dieAnyway(int /*signal*/) {
  std::signal(fatalSignal, SIG_DFL);
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, fatalSignal);
  sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
  std::raise(fatalSignal);
}

int beginCrashTrace(int signal) {
  struct sigaction python{};
  sigaction(kPythonStackSignal, nullptr, &python);
  // The unwinder is loaded only now, or the system's would displace the program's own. That needs
  // malloc's lock, which the crash may hold.
  fatalSignal = signal;
  std::signal(SIGALRM, dieAnyway);
  alarm(kUnwindSeconds);
  if (python.sa_handler != SIG_DFL && python.sa_handler != SIG_IGN) std::raise(kPythonStackSignal);
  return openFile("crash.%d", getpid());
}

void endCrashTrace(int descriptor) {
  alarm(0);
  close(descriptor);
}

void onNativeStackSignal(int /*signal*/) {
  const int earlier = errno;
  const int file = openFile("thread.%d.%d", getpid(), static_cast<int>(syscall(SYS_gettid)));
  writeInterruptedStack(file);
  close(file);
  errno = earlier;
}

__attribute__((constructor)) void offerStacks() {
  if (!findFolder()) return;
  // Room to report an overflow of the main thread's stack. A sanitizer brings its own.
  static std::array<char, size_t{256} << 10U> memory;
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  if (stack.ss_flags == SS_DISABLE) {
    stack = {memory.data(), 0, memory.size()};
    sigaltstack(&stack, nullptr);
  }
  installCrashHandler({beginCrashTrace, endCrashTrace});
  std::signal(kNativeStackSignal, onNativeStackSignal);
}

}  // namespace
}  // namespace pool::probe
