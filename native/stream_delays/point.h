#pragma once

#include <array>

namespace pool::stream_delays {

// A JSON string, such as "before train.py:18".
using Point = std::array<char, 1100>;

// Names the line of Python at which this thread queues work. Only one thread may ask at a time.
Point findPoint();

}  // namespace pool::stream_delays
