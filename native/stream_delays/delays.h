#pragma once

// Decides where a stream sleeps. Streams are numbered from 1 in the order in which an attempt first
// uses them, and the default stream is 0.

namespace pool::stream_delays {

inline void* const kLegacyStream = reinterpret_cast<void*>(1);
inline void* const kPerThreadStream = reinterpret_cast<void*>(2);

enum class Moment : char { kBeforeWork, kAfterWait };

// Null if the stream is to go on. Otherwise it is the argument for `sleepAsPlanned`.
void* planSleep(void* stream, Moment moment);

void sleepAsPlanned(void* plan);

}  // namespace pool::stream_delays
