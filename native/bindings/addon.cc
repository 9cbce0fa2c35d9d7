#include <execinfo.h>
#include <fcntl.h>
#include <napi.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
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
  static int descriptor = -1;
  const bool isInstalled = descriptor >= 0;
  descriptor = toInt(info[0], "descriptor", 0, INT_MAX);
  if (isInstalled) return;
  // The first call loads the unwinder, which should not happen inside the handler.
  void* frame = nullptr;
  backtrace(&frame, 1);
  installCrashHandler({[](int /*signal*/) { return descriptor; }, [](int /*descriptor*/) {}});
}

// A file system that cannot do it keeps the bytes.
void punchHole(const Napi::CallbackInfo& info) {
  const int file = open(toText(info[0], "path").c_str(), O_WRONLY | O_CLOEXEC);
  fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, info[1].ToNumber().Int64Value(),
            info[2].ToNumber().Int64Value());
  close(file);
}

Napi::Value openMemoryFile(const Napi::CallbackInfo& info) {
  const int file = memfd_create(toText(info[0], "name").c_str(), MFD_CLOEXEC);
  if (file < 0) {
    throw Napi::Error::New(info.Env(), std::string("memfd_create: ") + std::strerror(errno));
  }
  return Napi::Number::New(info.Env(), file);
}

void signalThread(const Napi::CallbackInfo& info) {
  syscall(SYS_tgkill, toInt(info[0], "pid", 1, INT_MAX), toInt(info[1], "thread", 1, INT_MAX),
          toInt(info[2], "signal", 1, NSIG));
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
  exports["punchHole"] = Napi::Function::New(env, punchHole);
  exports["openMemoryFile"] = Napi::Function::New(env, openMemoryFile);
  exports["signalThread"] = Napi::Function::New(env, signalThread);
  exports["dieWithParent"] = Napi::Function::New(env, dieWithParent);
  exports["tryLock"] = Napi::Function::New(env, tryLock);
  exports["skipLibraryTeardown"] = Napi::Function::New(env, skipLibraryTeardown);
  return exports;
}

}  // namespace
}  // namespace pool::bindings

NAPI_MODULE_INIT() { return Napi::RegisterModule(env, exports, pool::bindings::initialize); }
