// A stand-in for the CUDA runtime's streams, with its declarations. A kernel is a function of the
// host. Work is done at once, unless it is behind a host function: that holds its stream up until
// something waits for the stream. So a race shows whatever the machine's speed.

#include <cuda_runtime_api.h>

#include <cstring>
#include <deque>
#include <functional>

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  bool isCapturing = false;
};

struct CUevent_st {
  cudaStream_t stream;
};

namespace {

CUstream_st& find(cudaStream_t stream) {
  static CUstream_st byDefault;
  return stream == nullptr || stream == cudaStreamPerThread ? byDefault : *stream;
}

cudaError_t queue(cudaStream_t stream, const std::function<void()>& work, bool holdsUp = false) {
  if (holdsUp || !find(stream).queue.empty()) {
    find(stream).queue.push_back(work);
  } else {
    work();
  }
  return cudaSuccess;
}

cudaError_t drain(cudaStream_t stream) {
  while (!find(stream).queue.empty()) {
    const auto work = find(stream).queue.front();
    find(stream).queue.pop_front();
    work();
  }
  return cudaSuccess;
}

cudaError_t launch(const void* kernel, dim3 grid, dim3 block, void** values, cudaStream_t stream) {
  if (grid.z != 3 || block.z != 6) return cudaErrorInvalidConfiguration;
  return queue(stream, [=] { reinterpret_cast<void (*)(void**)>(kernel)(values); });
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return *stream = new CUstream_st, cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return drain(stream); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return event->stream = stream, cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t event, unsigned) {
  return drain(event->stream);
}
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return find(stream).isCapturing = true, cudaSuccess;
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = find(stream).isCapturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return queue(stream, [=] { function(data); }, true);
}
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** values, size_t,
                             cudaStream_t stream) {
  return launch(kernel, grid, block, values, stream);
}
extern "C" cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** values,
                                          size_t, cudaStream_t stream) {
  return launch(kernel, grid, block, values, stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* how, const void* kernel, void** values) {
  return launch(kernel, how->gridDim, how->blockDim, values, how->stream);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return queue(stream, [=] { std::memcpy(to, from, bytes); });
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return queue(stream, [=] { std::memset(to, value, bytes); });
}
