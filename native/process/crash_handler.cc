#include "process/crash_handler.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>

namespace pool {
namespace {

constexpr int kMaxFrames = 64;
// That which takes the stack, the handler's, and the kernel's trampoline.
constexpr int kHandlerFrames = 3;

TraceTarget traceTarget{};
std::array<struct sigaction, NSIG> previousActions{};

template <typename... Values>
void writeLine(int descriptor, const char* format, Values... values) {
  std::array<char, 4096> line{};
  const int length = std::snprintf(line.data(), line.size(), format, values...);
  [[maybe_unused]] const ssize_t written =
      write(descriptor, line.data(), std::min<size_t>(length, line.size() - 1));
}

void writeFrame(int descriptor, void* frame, bool isReturnAddress) {
  // A return address may already belong to the next line, or the next function.
  char* address = static_cast<char*>(frame) - (isReturnAddress ? 1 : 0);
  Dl_info info{};
  link_map* map = nullptr;
  const bool isKnown =
      dladdr1(address, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP) != 0;
  writeLine(descriptor, "%lx\t%s\t%s\n",
            reinterpret_cast<uintptr_t>(address) - (isKnown ? map->l_addr : 0),
            isKnown && info.dli_sname != nullptr ? info.dli_sname : "",
            isKnown ? info.dli_fname : "");
}

void onFatalSignal(int signal, siginfo_t* info, void* context) {
  const int descriptor = traceTarget.begin(signal);
  writeLine(descriptor, "fault %x %x %lx\n", signal, info->si_code,
            reinterpret_cast<uintptr_t>(info->si_addr));
  writeInterruptedStack(descriptor);
  traceTarget.end(descriptor);

  // Node handles SIGSEGV to catch WebAssembly's out-of-bounds accesses, which are not fatal, and
  // a sanitizer handles all of these to write its own report.
  const struct sigaction& previous = previousActions[signal];
  if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
    previous.sa_sigaction(signal, info, context);
    return;
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

__attribute__((noinline)) void writeInterruptedStack(int descriptor) {
  std::array<void*, kMaxFrames> frames{};
  const int count = backtrace(frames.data(), kMaxFrames);
  for (int index = kHandlerFrames; index < count; ++index) {
    writeFrame(descriptor, frames[index], index > kHandlerFrames);
  }
}

void installCrashHandler(TraceTarget target) {
  traceTarget = target;

  struct sigaction action{};
  action.sa_sigaction = onFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
    sigaction(signal, &action, &previousActions[signal]);
  }
}

}  // namespace pool
