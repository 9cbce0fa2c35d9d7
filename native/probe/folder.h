#pragma once

// The library probe is preloaded into every process of a user's program, and writes what it sees
// to $VITEST_NCCL_EVENTS and into $VITEST_NCCL_PROBE_DIR. It keeps nothing open.
// src/shared/programs/probe-folder.ts names the files.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace pool::probe {

// Copied at the start, since a program may change its environment.
inline std::array<char, PATH_MAX> folder{};
inline std::array<char, PATH_MAX> eventFile{};
// Empty unless the program's world has private ports. ports.cc says what it holds.
inline std::array<char, PATH_MAX> portsFolder{};

// False outside the pool's programs.
inline bool findFolder() {
  const char* given = std::getenv("VITEST_NCCL_PROBE_DIR");
  if (given != nullptr) std::snprintf(folder.data(), folder.size(), "%s", given);
  const char* events = std::getenv("VITEST_NCCL_EVENTS");
  std::snprintf(eventFile.data(), eventFile.size(), "%s", events != nullptr ? events : "");
  const char* ports = std::getenv("VITEST_NCCL_PORTS");
  std::snprintf(portsFolder.data(), portsFolder.size(), "%s", ports != nullptr ? ports : "");
  return given != nullptr;
}

using Path = std::array<char, PATH_MAX + NAME_MAX + 1>;

// `name` is a format for these numbers. Outside the pool's programs the path is empty.
inline Path pathOf(const char* name, int first = 0, int second = 0) {
  std::array<char, NAME_MAX> own{};
  Path path{};
  std::snprintf(own.data(), own.size(), name, first, second);
  if (folder[0] != '\0')
    std::snprintf(path.data(), path.size(), "%s/%s", folder.data(), own.data());
  return path;
}

inline int openFile(const char* name, int first = 0, int second = 0) {
  return open(pathOf(name, first, second).data(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
}

inline bool hasFile(const char* name) { return access(pathOf(name).data(), F_OK) == 0; }

// Reads as much as fits. False if the file is missing or empty.
template <size_t kSize>
bool readFile(std::array<char, kSize>& text, const char* name, int number = 0) {
  const int file = open(pathOf(name, number).data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const ssize_t length = read(file, text.data(), kSize - 1);
  close(file);
  if (length > 0) text[length] = '\0';
  return length > 0;
}

// In one write, so that the lines of several processes never mix.
template <typename... Values>
void appendLine(const char* name, const char* format, Values... values) {
  const int earlier = errno;
  std::array<char, PATH_MAX + 2> line{};
  const size_t length = std::snprintf(line.data(), line.size(), format, values...);
  const int file = length < line.size() ? openFile(name) : -1;
  if (file >= 0) {
    [[maybe_unused]] const ssize_t written = write(file, line.data(), length);
    close(file);
  }
  errno = earlier;
}

// One record of a JSON text sequence (RFC 7464), so that a torn one cannot spoil the next.
template <typename... Values>
void appendEvent(const char* format, Values... values) {
  if (eventFile[0] == '\0') return;
  const int earlier = errno;
  std::array<char, PATH_MAX + NAME_MAX + 1> text{'\x1e'};
  const int length = std::snprintf(&text[1], text.size() - 2, format, values...) + 2;
  text[length - 1] = '\n';
  const int file = open(eventFile.data(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0 || write(file, text.data(), length) != length) {
    // Removing a file takes neither a descriptor nor any room.
    std::snprintf(text.data(), text.size(), "%s/no-event-lost", folder.data());
    unlink(text.data());
  }
  if (file >= 0) close(file);
  errno = earlier;
}

inline bool isPython() { return dlsym(RTLD_DEFAULT, "Py_BytesMain") != nullptr; }

}  // namespace pool::probe
