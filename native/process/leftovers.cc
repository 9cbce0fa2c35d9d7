#include "leftovers.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>

#include "procfs.h"

namespace leftovers {
namespace {

using procfs::Text;

// Its value is the scope, then "PID:START" of Vitest, or on a cluster's node of the agent.
constexpr const char* kVariable = "REAPER_RUN";
// pidfd_send_signal, which older headers lack.
constexpr long kSendSignal = 424;
// A leftover may fork while the others are killed.
constexpr int kMostPasses = 20;

unsigned long long inodeOf(const char* path) {
  struct stat status{};
  return stat(path, &status) == 0 ? status.st_ino : 0;
}

// The boot and namespaces within which an id and a start time mean one process. Empty if unknown.
Text findScope() {
  Text scope{};
  Text self{};
  // A /proc that was mounted for another namespace shows other ids.
  if (readlink("/proc/self", self.data(), self.size() - 1) < 0) return scope;
  if (procfs::pidOf(self.data()) != getpid()) return scope;
  const Text boot = procfs::readText("/proc/sys/kernel/random/boot_id");
  const auto pids = inodeOf("/proc/self/ns/pid");
  if (boot[0] == 0 || pids == 0) return scope;
  std::snprintf(scope.data(), scope.size(), "vitest-pool-nccl:%.36s:%llu:%llu:", boot.data(), pids,
                inodeOf("/proc/self/ns/time"));
  return scope;
}

enum class Run : char { kUnknown, kLive, kEnded };

Run judge(const char* name, const Text& scope) {
  const size_t length = std::strlen(scope.data());
  if (name == nullptr || std::strncmp(name, scope.data(), length) != 0) return Run::kUnknown;
  char* end = nullptr;
  const auto pid = static_cast<pid_t>(std::strtol(name + length, &end, 10));
  if (pid <= 0 || *end != ':') return Run::kUnknown;
  const auto start = std::strtoull(end + 1, &end, 10);
  if (start == 0 || *end != 0) return Run::kUnknown;
  const procfs::Stat stat = procfs::statOf(pid);
  if (stat.start == 0) return kill(pid, 0) != 0 && errno == ESRCH ? Run::kEnded : Run::kUnknown;
  return stat.start == start && stat.state != 'Z' ? Run::kLive : Run::kEnded;
}

// `process` is its open folder in /proc.
bool isLeftover(int process, const Text& scope) {
  struct stat status{};
  if (fstat(process, &status) != 0 || status.st_uid != geteuid()) return false;
  const int file = openat(process, "environ", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  FILE* variables = fdopen(file, "r");
  if (variables == nullptr) {
    close(file);
    return false;
  }
  // If a leftover started this very run, then its name is on a live run too.
  const char* own = std::getenv(kVariable);
  const size_t length = std::strlen(kVariable);
  char* entry = nullptr;
  size_t capacity = 0;
  bool hasEnded = false;
  while (getdelim(&entry, &capacity, 0, variables) > 0) {
    if (std::strncmp(entry, kVariable, length) != 0 || entry[length] != '=') continue;
    const char* name = entry + length + 1;
    hasEnded = (own == nullptr || std::strcmp(own, name) != 0) && judge(name, scope) == Run::kEnded;
    break;
  }
  std::free(entry);
  std::fclose(variables);
  return hasEnded;
}

// Says whether it found any.
bool killOnce(const Text& scope) {
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return false;
  const int folder = dirfd(processes);
  bool hasKilled = false;
  while (const dirent* entry = folder < 0 ? nullptr : readdir(processes)) {
    if (procfs::pidOf(entry->d_name) <= 0) continue;
    // Reading and signalling through one descriptor cannot reach a later holder of the id.
    const int process = openat(folder, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process < 0) continue;
    if (isLeftover(process, scope) && syscall(kSendSignal, process, SIGKILL, nullptr, 0) == 0) {
      hasKilled = true;
    }
    close(process);
  }
  closedir(processes);
  return hasKilled;
}

}  // namespace

void nameRun(pid_t starter) {
  const Text scope = findScope();
  if (scope[0] == 0 || judge(std::getenv(kVariable), scope) == Run::kLive) return;
  Text name{};
  std::snprintf(name.data(), name.size(), "%.200s%d:%llu", scope.data(), starter,
                procfs::statOf(starter).start);
  setenv(kVariable, name.data(), 1);
}

void killAll() {
  const Text scope = findScope();
  if (scope[0] == 0) return;
  for (int pass = 0; pass < kMostPasses; pass++) {
    if (!killOnce(scope)) return;
  }
}

}  // namespace leftovers
