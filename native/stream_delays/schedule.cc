#include "stream_delays/schedule.h"

#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "probe/folder.h"

namespace pool::stream_delays {
namespace {

// Python says which rank of its world a process is. Other programs are told by their launcher.
long ownRank() {
  std::array<char, 16> text{};
  if (probe::readFile(text, "rank.%d", getpid())) return std::strtol(text.data(), nullptr, 10);
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"}) {
    if (const char* value = std::getenv(name)) return std::strtol(value, nullptr, 10);
  }
  return 0;
}

// How many numbers of a JSON list pass the test. Any other value has none.
template <typename Test>
int countIn(const char* list, Test test) {
  int count = 0;
  for (char* end = nullptr; *list == '[' || *list == ','; list = end) {
    const long number = std::strtol(list + 1, &end, 10);
    if (end == list + 1) break;
    if (test(number)) count++;
  }
  return count;
}

bool isIn(const char* list, long wanted) {
  return countIn(list, [&](long number) { return number == wanted; }) > 0;
}

}  // namespace

bool Schedule::readIfChanged() {
  static decltype(text_) read;
  if (!probe::readFile(read, "schedule") || std::strcmp(read.data(), text_.data()) == 0) {
    return false;
  }
  text_ = read;
  return true;
}

// A quote inside a string is escaped, so only a key can match.
const char* Schedule::valueOf(const char* quotedKey) const {
  const char* found = std::strstr(text_.data(), quotedKey);
  if (found == nullptr) return "null";
  found += std::strlen(quotedKey);
  return found + std::strspn(found, ": ");
}

int Schedule::rankCount() const {
  return countIn(valueOf(R"("ranks")"), [](long /*rank*/) { return true; });
}

long Schedule::delayMs() const { return std::strtol(valueOf(R"("delayMs")"), nullptr, 10); }

bool Schedule::slows(int stream) const {
  return isIn(valueOf(R"("streams")"), stream) && isIn(valueOf(R"("ranks")"), ownRank());
}

bool Schedule::delaysAt(const char* point) const {
  const char* points = valueOf(R"("points")");
  return *points != '[' || std::strstr(points, point) != nullptr;
}

}  // namespace pool::stream_delays
