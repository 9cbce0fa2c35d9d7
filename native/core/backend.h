#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/device_api.h"
#include "core/error.h"
#include "core/module.h"
#include "core/operation.h"

namespace pool {

using UniqueId = std::array<char, 128>;

// Raised from the JavaScript thread to end a wait on the native thread.
class Interrupt {
 public:
  void raise() { raised_ = true; }
  void check() const {
    if (raised_) throw Error(Origin::kAborted, "the communicator was aborted");
  }

 private:
  std::atomic<bool> raised_{false};
};

struct DeviceFacts {
  std::string kind;
  int ordinal = 0;
  std::string name;
  std::string uuid;
  // Empty unless it is a MIG instance.
  std::string cardUuid;
  bool isExclusive = false;
  int computeMajor = 0;
  int computeMinor = 0;
  size_t memoryBytes = 0;
  // The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
  int cudaVersion = 0;
};

struct BackendFacts {
  DeviceFacts device;
  uintptr_t stream = 0;
};

struct CommunicatorFacts {
  std::string type;
  int rank = 0;
  int size = 0;
  Capabilities capabilities;
  // Empty where only the backend's log can tell.
  std::string transport;
};

struct SplitRequest {
  int color = 0;
  int key = 0;
  // Users' code expects a communicator whose calls have been enqueued when they return.
  bool isBlocking = false;
};

// Every method blocks until it is done, and runs on the rank's one native thread.
// After an Error the only safe call is abort().
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void connect(const UniqueId& id, int size, int rank, const Interrupt& interrupt) = 0;
  // Fills `child`, unless the colour is negative. Returns whether it did.
  virtual bool split(const SplitRequest& request, Communicator& child,
                     const Interrupt& interrupt) = 0;
  // The backend's own handle, for users' native code.
  virtual uintptr_t handle() const = 0;
  virtual CommunicatorFacts facts() = 0;
  // One collective, or any number of transfers as one group, `times` times back to back. With
  // none, it waits for whatever else is in the stream.
  virtual void run(const std::vector<Operation>& operations, int times,
                   const Interrupt& interrupt) = 0;
  // Returns 0 where the backend succeeds without making a window.
  virtual uintptr_t registerWindow(std::byte* memory, size_t bytes, const Interrupt& interrupt) = 0;
  virtual void releaseWindow(uintptr_t handle, const Interrupt& interrupt) = 0;
  virtual DeviceCommAnswer createDeviceComm(const DeviceCommRequest& request,
                                            const Interrupt& interrupt) = 0;
  virtual void checkHealth() = 0;
  virtual void destroy(const Interrupt& interrupt) = 0;
  virtual void abort() noexcept = 0;
};

// Runs on the native thread, except allocate() and makeCurrent(), which never wait for a peer.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual BackendFacts start() = 0;
  virtual std::byte* allocate(size_t bytes, bool symmetric) = 0;
  virtual void release(std::byte* memory, bool symmetric) = 0;
  virtual void write(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void read(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void fill(std::byte* to, size_t count, const Scalar& value, size_t valueBytes) = 0;
  virtual void synchronize() = 0;
  virtual void makeCurrent() = 0;
  virtual std::unique_ptr<Module> makeModule() = 0;
  virtual UniqueId makeUniqueId() = 0;
  virtual std::unique_ptr<Communicator> makeCommunicator() = 0;
};

}  // namespace pool
