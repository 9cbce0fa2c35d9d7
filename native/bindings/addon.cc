#include <napi.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

#include "bindings/engine.h"
#include "bindings/values.h"
#include "cuda/driver.h"
#include "cuda/gpu.h"
#include "cuda/nvml.h"
#include "nccl/library.h"
#include "process/crash_handler.h"

namespace pool::bindings {
namespace {

Napi::Value inspectLibrary(const Napi::CallbackInfo& info) {
  return translatingErrors(info.Env(), [&] {
    const nccl::Library library(toText(info[0], "library"));
    auto facts = Napi::Object::New(info.Env());
    facts["path"] = library.path();
    facts["versionCode"] = library.version();
    return facts;
  });
}

Napi::Value listGpus(const Napi::CallbackInfo& info) {
  return translatingErrors(info.Env(), [&] {
    const cuda::Driver driver;
    auto gpus = Napi::Array::New(info.Env());
    for (const DeviceFacts& gpu : driver.visibleDevices()) {
      gpus.Set(gpus.Length(), toJs(info.Env(), gpu));
    }
    return gpus;
  });
}

Napi::Value askNvml(const Napi::CallbackInfo& info) {
  const cuda::ManagementFacts facts = cuda::askNvml(toText(info[0], "uuid"));
  auto object = Napi::Object::New(info.Env());
  if (!facts.driverVersion.empty()) object["driverVersion"] = facts.driverVersion;
  if (!facts.fabric) return object;
  auto fabric = Napi::Object::New(info.Env());
  fabric["state"] = facts.fabric->state;
  fabric["status"] = facts.fabric->status;
  fabric["clusterUuid"] = facts.fabric->clusterUuid;
  fabric["cliqueId"] = facts.fabric->cliqueId;
  object["fabric"] = fabric;
  return object;
}

// The driver keeps the context and NVML its state, so the real start finds both ready. Any failure
// is left for that start to meet again, and to report.
void prepareGpu(const Napi::CallbackInfo& info) {
  const std::string uuid = toText(info[0], "uuid");
  std::thread([uuid] { cuda::askNvml(uuid); }).detach();
  std::thread([uuid] {
    reserveSignalStack();
    try {
      const cuda::Gpu gpu(uuid);
    } catch (const Error&) {
      return;
    }
  }).detach();
}

void reportCrashesTo(const Napi::CallbackInfo& info) {
  reserveSignalStack();
  installCrashHandler(toInt(info[0], "descriptor", 0, INT_MAX));
}

void dieWithParent(const Napi::CallbackInfo& /*info*/) { prctl(PR_SET_PDEATHSIG, SIGKILL); }

Napi::Value tryLock(const Napi::CallbackInfo& info) {
  const int descriptor = toInt(info[0], "descriptor", 0, INT_MAX);
  const int mode = info[1].ToBoolean() ? LOCK_EX : LOCK_SH;
  const bool isLocked = flock(descriptor, mode | LOCK_NB) == 0;
  if (!isLocked && errno != EWOULDBLOCK) {
    throw Napi::Error::New(info.Env(), std::string("flock: ") + std::strerror(errno));
  }
  return Napi::Boolean::New(info.Env(), isLocked);
}

// Handlers run last-registered first, so this one ends the process before the libraries' own.
void skipLibraryTeardown(const Napi::CallbackInfo& /*info*/) {
  on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  exports["Engine"] = Engine::define(env);
  exports["inspectLibrary"] = Napi::Function::New(env, inspectLibrary);
  exports["listGpus"] = Napi::Function::New(env, listGpus);
  exports["askNvml"] = Napi::Function::New(env, askNvml);
  exports["prepareGpu"] = Napi::Function::New(env, prepareGpu);
  exports["reportCrashesTo"] = Napi::Function::New(env, reportCrashesTo);
  exports["dieWithParent"] = Napi::Function::New(env, dieWithParent);
  exports["tryLock"] = Napi::Function::New(env, tryLock);
  exports["skipLibraryTeardown"] = Napi::Function::New(env, skipLibraryTeardown);
  return exports;
}

}  // namespace
}  // namespace pool::bindings

NAPI_MODULE_INIT() { return Napi::RegisterModule(env, exports, pool::bindings::initialize); }
