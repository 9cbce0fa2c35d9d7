#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace procfs {

using Text = std::array<char, 1024>;

// Empty if the file cannot be read.
inline Text readText(const char* path) {
  Text text{};
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  if (read(file, text.data(), text.size() - 1) < 0) text.fill(0);
  close(file);
  return text;
}

// All zero if the process cannot be seen.
struct Stat {
  char state = 0;
  pid_t parent = 0;
  // In ticks since boot. It tells a process from a later one with the same id.
  unsigned long long start = 0;
  // What waitpid will give, once it has begun to exit.
  int status = 0;
};

inline Stat statOf(pid_t pid) {
  constexpr int kStateField = 3;
  constexpr int kParentField = 4;
  constexpr int kFlagsField = 9;
  constexpr int kStartField = 22;
  constexpr int kStatusField = 52;
  constexpr unsigned long kExitingFlag = 4;
  bool isExiting = false;
  Text text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/stat", pid);
  text = readText(text.data());
  Stat stat;
  // The line is "pid (name) state parent ...", and the name may hold anything.
  const char* at = std::strrchr(text.data(), ')');
  for (int field = kStateField; at != nullptr && field <= kStatusField; field++) {
    at = std::strchr(at + 1, ' ');
    if (at == nullptr) break;
    if (field == kStateField) stat.state = at[1];
    if (field == kParentField) stat.parent = static_cast<pid_t>(std::strtol(at, nullptr, 10));
    if (field == kFlagsField) isExiting = (std::strtoul(at, nullptr, 10) & kExitingFlag) != 0;
    if (field == kStartField) stat.start = std::strtoull(at, nullptr, 10);
    if (field == kStatusField && isExiting) stat.status = static_cast<int>(std::atol(at));
  }
  // Its first thread has left, and the others are only stopped.
  if (stat.status >= SIGSTOP && stat.status <= SIGTTOU) stat.status = 0;
  return stat;
}

// 0 for an entry of /proc that is no process.
inline pid_t pidOf(const char* name) { return static_cast<pid_t>(std::strtol(name, nullptr, 10)); }

}  // namespace procfs
