#include "stream_delays/point.h"

#include <csignal>
#include <cstring>

#include "probe/folder.h"

namespace pool::stream_delays {
namespace {

// python/_vitest_nccl/probe/delays.py has the same number.
constexpr int kLineSignal = 62;

struct Frame {
  // faulthandler cuts a path at 500 characters, and writes it in ASCII.
  std::array<char, 512> path;
  int line;
};

// A test may change its folder later.
std::array<char, PATH_MAX> root{};

__attribute__((constructor)) void noteRoot() {
  if (getcwd(root.data(), root.size()) == nullptr) root[0] = '\0';
}

// Taking the GIL here could deadlock, and faulthandler's handler needs none.
const char* dumpStack() {
  static std::array<char, size_t{64} << 10U> dump;
  struct sigaction python{};
  sigaction(kLineSignal, nullptr, &python);
  if (python.sa_handler == SIG_DFL || python.sa_handler == SIG_IGN) return "";
  const int file = probe::openFile("line.%d", getpid());
  if (file < 0) return "";
  const bool isEmpty = ftruncate(file, 0) == 0;
  close(file);
  if (!isEmpty || std::raise(kLineSignal) != 0) return "";
  return probe::readFile(dump, "line.%d", getpid()) ? dump.data() : "";
}

// The path from the project's root, or null if the file is a library's.
const char* inProject(const char* path) {
  const size_t length = std::strlen(root.data());
  if (*path == '<' || std::strstr(path, "-packages/") != nullptr) return nullptr;
  if (std::strstr(path, "/_vitest_nccl/") != nullptr) return nullptr;
  if (*path != '/') return path;
  const bool isInside = std::strncmp(path, root.data(), length) == 0 && path[length] == '/';
  return isInside ? path + length + 1 : nullptr;
}

Point describe(const char* path, int line) {
  Point point{};
  char* end = stpcpy(point.data(), R"("before )");
  for (; *path != '\0'; *end++ = *path++) {
    if (*path == '\\') *end++ = '\\';
  }
  std::snprintf(end, point.end() - end, R"(:%d")", line);
  return point;
}

}  // namespace

// The project's innermost line, or in a thread that has none, such as autograd's, the library's.
Point findPoint() {
  Frame innermost{};
  for (const char* rest = dumpStack(); (rest = std::strstr(rest, "File \"")) != nullptr; rest++) {
    Frame frame{};
    if (std::sscanf(rest, R"(File "%511[^"]", line %d)", frame.path.data(), &frame.line) != 2) {
      continue;
    }
    if (const char* own = inProject(frame.path.data())) return describe(own, frame.line);
    if (innermost.line == 0) innermost = frame;
  }
  if (innermost.line == 0) return {R"("before work from C++")"};
  const char* package = std::strstr(innermost.path.data(), "-packages/");
  return describe(package == nullptr ? innermost.path.data() : std::strchr(package, '/') + 1,
                  innermost.line);
}

}  // namespace pool::stream_delays
