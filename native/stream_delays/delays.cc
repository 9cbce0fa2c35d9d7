#include "stream_delays/delays.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "probe/folder.h"
#include "stream_delays/point.h"
#include "stream_delays/schedule.h"

namespace pool::stream_delays {
namespace {

constexpr int kMostStreams = 64;
// src/shared/protocol/schedule.ts has the same.
constexpr int64_t kMostDelayMs = 3000;

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1000 * kMillisecond;

struct Stream {
  void* handle;
  bool isUsed;
  int64_t delayedAt;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
Schedule schedule;
std::array<Stream, kMostStreams> streams{};
std::atomic<int64_t> timeLeft;

int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * kSecond) + time.tv_nsec;
}

// The last number stands for every later stream too.
int numberOf(void* handle) {
  const bool isDefault = handle == nullptr || handle == kLegacyStream || handle == kPerThreadStream;
  int number = isDefault ? 0 : 1;
  while (!isDefault && number < kMostStreams - 1 && streams[number].isUsed &&
         streams[number].handle != handle) {
    number++;
  }
  if (streams[number].isUsed) return number;
  streams[number] = {handle, true, 0};
  probe::appendEvent(R"({"type":"streamUsed","pid":%d,"number":%d})", getpid(), number);
  return number;
}

// A positive plan is the moment at which to wake, and a negative one is how long to sleep.
int64_t plan(void* handle, Moment moment) {
  if (schedule.readIfChanged()) {
    streams = {};
    timeLeft = schedule.rankCount() == 0 ? 0 : kMostDelayMs * kMillisecond / schedule.rankCount();
  }
  const int number = numberOf(handle);
  if (timeLeft <= 0 || !schedule.slows(number)) return 0;
  const int64_t delay = schedule.delayMs() * kMillisecond;
  // The stream still lags by at least half of the delay, and a sleep for each kernel would crawl.
  if (moment == Moment::kBeforeWork && now() - streams[number].delayedAt < delay / 2) return 0;
  const Point point = findPoint();
  if (!schedule.delaysAt(point.data())) return 0;
  probe::appendEvent(R"({"type":"delayed","pid":%d,"point":%s})", getpid(), point.data());
  if (moment == Moment::kAfterWait) return -delay;
  return (streams[number].delayedAt = now()) + delay;
}

}  // namespace

void* planSleep(void* stream, Moment moment) {
  // A fork of the fork server gets its variables after this library has started.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { probe::findFolder(); });
  const int earlier = errno;
  pthread_mutex_lock(&lock);
  const int64_t planned = plan(stream, moment);
  pthread_mutex_unlock(&lock);
  errno = earlier;
  return reinterpret_cast<void*>(planned);
}

void sleepAsPlanned(void* plan) {
  const auto planned = reinterpret_cast<int64_t>(plan);
  const int64_t duration = planned < 0 ? -planned : planned - now();
  if (duration <= 0 || timeLeft.fetch_sub(duration) < duration) return;
  timespec time{duration / kSecond, duration % kSecond};
  while (nanosleep(&time, &time) != 0 && errno == EINTR) continue;
}

}  // namespace pool::stream_delays
