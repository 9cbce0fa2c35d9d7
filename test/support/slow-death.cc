// Stands for a process that is slow to let go of its GPU. Its child traces it and never waits for
// it, so it cannot be reaped until the child is killed.

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <array>
#include <csignal>

extern "C" void dieSlowly(int status) {
  const pid_t self = getpid();
  std::array<int, 2> ends{};
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (pipe(ends.data()) != 0) _exit(1);
  if (fork() == 0) {
    const char isTraced = ptrace(PTRACE_SEIZE, self, nullptr, nullptr) == 0 ? 1 : 0;
    if (write(ends[1], &isTraced, 1) == 1) pause();
    _exit(0);
  }
  char isTraced = 0;
  if (read(ends[0], &isTraced, 1) != 1 || isTraced == 0) _exit(1);
  if (status < 0) raise(SIGKILL);
  _exit(status);
}

int main(int count, char** /*arguments*/) { dieSlowly(count > 1 ? -1 : 7); }
