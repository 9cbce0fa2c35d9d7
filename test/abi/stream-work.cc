// Work on streams, for stream-runtime.cc. Python calls these functions, and so does `main`, whose
// argument is the way in which to write.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <string>

namespace {

void storeOne(void** place) { *reinterpret_cast<char*>(place) = 1; }

}  // namespace

extern "C" {

// What nvcc 13 makes of <<< >>>.
cudaError_t __cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);

cudaStream_t newStream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  return stream;
}

void writeOne(char* place, cudaStream_t stream, const char* given) {
  const std::string way = given;
  const auto* kernel = reinterpret_cast<const void*>(storeOne);
  auto** values = reinterpret_cast<void**>(place);
  const cudaLaunchConfig_t launch{{1, 2, 3}, {4, 5, 6}, 0, stream, nullptr, 0};
  if (way == "capture") cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  if (way == "kernel") cudaLaunchKernel(kernel, {1, 2, 3}, {4, 5, 6}, values, 0, stream);
  if (way == "nvcc") __cudaLaunchKernel(kernel, {1, 2, 3}, {4, 5, 6}, values, 0, stream);
  if (way == "config") cudaLaunchKernelExC(&launch, kernel, values);
  if (way == "copy") cudaMemcpyAsync(place, "\1", 1, cudaMemcpyDefault, stream);
  if (way == "set" || way == "capture") cudaMemsetAsync(place, 1, 1, stream);
}

void waitFor(cudaStream_t stream) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream);
  cudaStreamWaitEvent(nullptr, event, 0);
}

// On the default stream.
int readBack(const char* place) {
  char value = 0;
  cudaMemcpyAsync(&value, place, 1, cudaMemcpyDefault, nullptr);
  cudaStreamSynchronize(nullptr);
  return value;
}
}

int main(int, char** arguments) {
  char place = 0;
  writeOne(&place, newStream(), arguments[1]);
  return readBack(&place) == 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
