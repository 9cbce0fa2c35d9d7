// reaper COMMAND [ARGUMENT...]
//
// Runs a rank and outlives it. When the rank ends, or the other end of the lifeline closes, it
// kills every descendant, however detached. It writes a line to the lifeline: "exit N" or
// "signal N" if the rank ended by itself, and "error TEXT" if it could not be run. A process that
// holds a GPU can take seconds to go, so a bad end is told as soon as it has begun.
//
// reaper --fork ADDRESS COMMAND [ARGUMENT...]
//
// Has a fork server run the command, and otherwise runs it as above.
//
// reaper --adopt PID
//
// As above, for a child that this process has already. A fork server's child turns into this.
//
// reaper --kill-leftovers
//
// Without a lifeline: kills what has survived earlier runs and their reapers.

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "fork_client.h"
#include "leftovers.h"
#include "procfs.h"

namespace {

constexpr int kLifeline = 5;
constexpr int kCannotRun = 127;
constexpr const char* kPreload = "REAPER_PRELOAD";

// Once the rest of a Python program is gone, this helper removes its shared memory and exits.
bool isCleaningUp(pid_t pid) {
  constexpr std::string_view kHelper = "from multiprocessing.resource_tracker import main";
  procfs::Text text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/cmdline", pid);
  text = procfs::readText(text.data());
  return std::string_view(text.data(), text.size()).find(kHelper) != std::string_view::npos;
}

// Only our own unreaped children are signalled, so no id can have passed to a stranger.
bool killChildren(bool sparesHelpers) {
  bool hasKilled = false;
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return true;
  while (const dirent* entry = readdir(processes)) {
    const pid_t pid = procfs::pidOf(entry->d_name);
    if (pid <= 0 || procfs::statOf(pid).parent != getpid()) continue;
    if (sparesHelpers && isCleaningUp(pid)) continue;
    kill(pid, SIGKILL);
    hasKilled = true;
  }
  closedir(processes);
  return hasKilled;
}

// Each generation becomes ours as the one above it dies.
void killDescendants() {
  constexpr int kCleanUpMs = 700;
  constexpr int kLookEveryMs = 5;
  for (int waitedMs = 0;;) {
    const pid_t reaped = waitpid(-1, nullptr, WNOHANG);
    if (reaped < 0) return;
    if (reaped > 0) continue;
    if (killChildren(waitedMs < kCleanUpMs)) {
      waitpid(-1, nullptr, 0);
    } else {
      poll(nullptr, 0, kLookEveryMs);
      waitedMs += kLookEveryMs;
    }
  }
}

// Has the kernel kill our process group when we die, even of SIGKILL. As one end of a pipe closes,
// it signals the owner of the other, and either may close first.
void takeGroupAlong() {
  std::array<int, 2> ends{};
  // With the terminal, the group is Vitest's.
  if (getpgrp() != getpid() || pipe2(ends.data(), O_CLOEXEC) != 0) return;
  for (const int end : ends) {
    fcntl(end, F_SETOWN, -getpid());
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }
}

// Our path and the command both say "vitest", so `pkill -9 -f vitest` would take us too.
void shortenCommandLine(int count, char** arguments) {
  const char* slash = std::strrchr(arguments[0], '/');
  const char* name = slash == nullptr ? arguments[0] : slash + 1;
  const size_t length = std::strlen(name);
  const size_t rest = std::strlen(arguments[0]) - length;
  std::memmove(arguments[0], name, length);
  std::memset(arguments[0] + length, 0, rest);
  for (int index = 1; index < count; index++) {
    std::memset(arguments[index], 0, std::strlen(arguments[index]));
  }
}

void tell(int status) {
  if (WIFSIGNALED(status)) {
    dprintf(kLifeline, "signal %d\n", WTERMSIG(status));
  } else {
    dprintf(kLifeline, "exit %d\n", WEXITSTATUS(status));
  }
}

[[noreturn]] void becomeRank(char** command, pid_t reaper, const sigset_t& mask) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != reaper) _exit(kCannotRun);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvp(command[0], command);
  dprintf(kLifeline, "error %s: %s\n", command[0], std::strerror(errno));
  _exit(kCannotRun);
}

// Reaps whatever has ended. It gives the rank's status, if the rank was among it.
std::optional<int> reap(pid_t rank) {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid == rank) return status;
  }
  return std::nullopt;
}

void watch(pid_t rank, int signals) {
  // No event marks the beginning of an exit.
  constexpr int kLookEveryMs = 25;
  std::array<pollfd, 2> sources{{{signals, POLLIN, 0}, {kLifeline, POLLIN, 0}}};
  for (bool hasTold = false;;) {
    // First, since a SIGCHLD that is read after the look at the children would never wake the poll.
    signalfd_siginfo received{};
    const bool isTerminated =
        read(signals, &received, sizeof received) > 0 && received.ssi_signo == SIGTERM;
    const std::optional<int> reaped = reap(rank);
    const int status = reaped ? *reaped : procfs::statOf(rank).status;
    if (!hasTold && (reaped || status != 0)) {
      tell(status);
      hasTold = true;
    }
    if (reaped) return;
    const bool isReleased = sources[1].revents != 0;
    if (isReleased || isTerminated) {
      kill(rank, SIGKILL);
      return;
    }
    poll(sources.data(), sources.size(), kLookEveryMs);
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 2 || fcntl(kLifeline, F_SETFD, FD_CLOEXEC) != 0) {
    if (count == 2 && std::strcmp(arguments[1], "--kill-leftovers") == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      leftovers::killAll();
      return 0;
    }
    std::fputs("reaper is started by vitest-pool-nccl, not by hand\n", stderr);
    return 2;
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  takeGroupAlong();
  leftovers::nameRun(getppid());
  // What is to be preloaded into the command must not be loaded into the reaper.
  if (const char* preload = std::getenv(kPreload)) {
    setenv("LD_PRELOAD", preload, 1);
    unsetenv(kPreload);
  }
  const bool asksToFork = count > 3 && std::strcmp(arguments[1], "--fork") == 0;
  const bool adopts = count == 3 && std::strcmp(arguments[1], "--adopt") == 0;
  char** command = arguments + (asksToFork ? 3 : 1);
  if (asksToFork && runForked(arguments[2], command)) return 0;

  // None of these may end the reaper before its work is done.
  sigset_t handled;
  sigset_t inherited;
  sigemptyset(&handled);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE}) {
    sigaddset(&handled, signal);
  }
  sigprocmask(SIG_BLOCK, &handled, &inherited);
  const int signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);

  const pid_t reaper = getpid();
  pid_t rank = -1;
  if (signals >= 0) rank = adopts ? procfs::pidOf(arguments[2]) : fork();
  if (rank == 0) becomeRank(command, reaper, inherited);
  if (rank < 0) {
    dprintf(kLifeline, "error fork: %s\n", std::strerror(errno));
    return kCannotRun;
  }
  shortenCommandLine(count, arguments);
  watch(rank, signals);
  killDescendants();
  return 0;
}
