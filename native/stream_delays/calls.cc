// Preloaded only while the pool looks for races. It stands before the runtime's functions that
// queue work, and makes the streams of the schedule lag. A host function does the sleeping, so the
// GPU never spins.

#include <array>
#include <cstddef>
#include <cstdint>

#include "interposing/real.h"
#include "stream_delays/delays.h"

using namespace pool;
using namespace pool::stream_delays;

namespace {

struct Size {
  std::array<unsigned, 3> sides;
};

// Only the start of cudaLaunchConfig_t.
struct Launch {
  Size grid;
  Size block;
  size_t sharedBytes;
  void* stream;
};

void lag(const void* caller, void* stream, Moment moment) {
  static RealFunction isCapturing{"cudaStreamIsCapturing"};
  static RealFunction launchOnHost{"cudaLaunchHostFunc"};
  int capture = 0;
  // The sleep would become a part of the graph.
  if (isCapturing.callFor(caller, stream, &capture) != 0 || capture != 0) return;
  if (void* sleep = planSleep(stream, moment))
    launchOnHost.callFor(caller, stream, sleepAsPlanned, sleep);
}

// Code that was compiled for a default stream in each thread means that one by null.
void* asPerThread(void* stream) { return stream == nullptr ? kPerThreadStream : stream; }

}  // namespace

#define UNPACK(...) __VA_ARGS__

#define WRAP(name, parameters, arguments, before, after)                  \
  extern "C" __attribute__((visibility("default"))) int name parameters { \
    static RealFunction real{#name};                                      \
    const void* caller = __builtin_return_address(0);                     \
    before;                                                               \
    const int result = real.callFor(caller, UNPACK arguments);            \
    if (result == 0) (after);                                             \
    return result;                                                        \
  }

#define QUEUES(name, stream, parameters, arguments)                                               \
  WRAP(name, parameters, arguments, lag(caller, stream, Moment::kBeforeWork), void())             \
  WRAP(name##_ptsz, parameters, arguments, lag(caller, asPerThread(stream), Moment::kBeforeWork), \
       void())

#define LAUNCHES(name)                                                                           \
  QUEUES(name, stream,                                                                           \
         (const void* kernel, Size grid, Size block, void** values, size_t bytes, void* stream), \
         (kernel, grid, block, values, bytes, stream))

LAUNCHES(cudaLaunchKernel)
LAUNCHES(cudaLaunchCooperativeKernel)
// What nvcc 13 makes of <<< >>>.
LAUNCHES(__cudaLaunchKernel)  // NOLINT(bugprone-reserved-identifier)
QUEUES(cudaLaunchKernelExC, launch == nullptr ? nullptr : launch->stream,
       (const Launch* launch, const void* kernel, void** values), (launch, kernel, values))
QUEUES(cudaMemcpyAsync, stream, (void* to, const void* from, size_t bytes, int kind, void* stream),
       (to, from, bytes, kind, stream))
QUEUES(cudaMemsetAsync, stream, (void* to, int value, size_t bytes, void* stream),
       (to, value, bytes, stream))
QUEUES(cudaGraphLaunch, stream, (void* graph, void* stream), (graph, stream))

// NCCL's kernels come from its own runtime, but PyTorch first has their stream wait for an event.
WRAP(cudaStreamWaitEvent, (void* stream, void* event, unsigned flags), (stream, event, flags),
     void(), lag(caller, stream, Moment::kAfterWait))
WRAP(cudaStreamWaitEvent_ptsz, (void* stream, void* event, unsigned flags), (stream, event, flags),
     void(), lag(caller, asPerThread(stream), Moment::kAfterWait))
