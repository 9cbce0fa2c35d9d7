#pragma once

#include <napi.h>

#include <map>
#include <memory>

#include "bindings/memory_table.h"
#include "bindings/native_thread.h"
#include "core/backend.h"

namespace pool::bindings {

// A rank's backend as JavaScript sees it. src/shared/addon/types.ts documents the methods.
class Engine : public Napi::ObjectWrap<Engine> {
 public:
  static Napi::Function define(Napi::Env env);
  explicit Engine(const Napi::CallbackInfo& info);

 private:
  using Info = const Napi::CallbackInfo&;

  struct Slot {
    std::unique_ptr<Communicator> communicator;
    Interrupt interrupt;
    // JavaScript thread only. The size is 0 until the communicator has connected.
    CommunicatorFacts facts;
    // Native thread only.
    bool hasFailed = false;

    // Runs `body`, unless the communicator is past use.
    template <typename Body>
    void use(Body body);
  };

  template <Napi::Value (Engine::*kMethod)(Info)>
  Napi::Value guarded(Info info);

  Napi::Value start(Info info);
  Napi::Value allocate(Info info);
  Napi::Value adopt(Info info);
  Napi::Value release(Info info);
  Napi::Value write(Info info);
  Napi::Value fill(Info info);
  Napi::Value read(Info info);
  Napi::Value holds(Info info);
  Napi::Value synchronize(Info info);
  Napi::Value makeUniqueId(Info info);
  Napi::Value connect(Info info);
  Napi::Value split(Info info);
  Napi::Value run(Info info);
  Napi::Value registerWindow(Info info);
  Napi::Value releaseWindow(Info info);
  Napi::Value createDeviceComm(Info info);
  Napi::Value checkHealth(Info info);
  Napi::Value interrupt(Info info);
  Napi::Value close(Info info);
  Napi::Value lend(Info info);
  Napi::Value time(Info info);
  Napi::Value makeCurrent(Info info);
  Napi::Value compile(Info info);
  Napi::Value loadModule(Info info);
  Napi::Value describeKernel(Info info);
  Napi::Value launchKernel(Info info);
  Napi::Value unloadModule(Info info);

  std::shared_ptr<Slot> addSlot(const Napi::Value& id);
  std::shared_ptr<Slot> slotOf(const Napi::Value& id) const;
  std::shared_ptr<Slot> connectedSlotOf(const Napi::Value& id) const;
  std::shared_ptr<Module> moduleOf(const Napi::Value& id) const;
  static NativeThread::Finish publishFacts(const std::shared_ptr<Slot>& slot);

  // Never deleted: the native thread may outlive this object.
  Backend* backend_ = nullptr;
  bool isStarting_ = false;
  std::shared_ptr<bool> hasStarted_ = std::make_shared<bool>(false);
  MemoryTable memory_;
  std::map<size_t, std::shared_ptr<Slot>> slots_;
  using Modules = std::map<size_t, std::shared_ptr<Module>>;
  // JavaScript thread only. A load may finish after this object has gone.
  std::shared_ptr<Modules> modules_ = std::make_shared<Modules>();
  size_t nextModule_ = 1;
  NativeThread thread_;
};

template <typename Body>
void Engine::Slot::use(Body body) {
  interrupt.check();
  if (hasFailed) throw Error(Origin::kAborted, "the communicator has already failed");
  hasFailed = true;
  body();
  hasFailed = false;
}

}  // namespace pool::bindings
