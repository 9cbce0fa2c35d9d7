// Makes a child end just after its parent's first waitpid has found it still running.

#include <sys/wait.h>

extern "C" pid_t waitpid(pid_t pid, int* status, int options) {
  static bool isFirst = true;
  if (!isFirst) return wait4(pid, status, options, nullptr);
  isFirst = false;
  siginfo_t ended{};
  waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT);
  return 0;
}
