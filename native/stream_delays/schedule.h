#pragma once

#include <array>
#include <cstddef>

namespace pool::stream_delays {

// The file `schedule` of the probes' folder, which has the JSON of src/shared/protocol/schedule.ts.
// Its text differs from one attempt to the next.
class Schedule {
 public:
  bool readIfChanged();

  int rankCount() const;
  long delayMs() const;
  // Whether this process's rank is in it, with that stream.
  bool slows(int stream) const;
  // `point` is a JSON string.
  bool delaysAt(const char* point) const;

 private:
  const char* valueOf(const char* quotedKey) const;

  std::array<char, size_t{256} << 10U> text_{};
};

}  // namespace pool::stream_delays
