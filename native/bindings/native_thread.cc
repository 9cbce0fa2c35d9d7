#include "bindings/native_thread.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "bindings/values.h"
#include "process/crash_handler.h"

namespace pool::bindings {
namespace {

// Waking a thread takes longer than a small call. So the JavaScript thread waits this long for a
// result, and the native thread this long for another job, before either sleeps.
constexpr std::chrono::microseconds kWaitForResult{60};
constexpr std::chrono::microseconds kWaitForJob{150};
// Results that skip the event loop would starve timers and the parent's requests if they all did.
constexpr int kMostInARow = 64;

template <typename Condition>
void lingerUntil(std::chrono::microseconds patience, Condition isMet) {
  const auto end = std::chrono::steady_clock::now() + patience;
  while (!isMet() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

struct NativeThread::Job {
  Job(Napi::Env env, Work work, bool isWatched)
      : deferred(Napi::Promise::Deferred::New(env)), work(std::move(work)), isWatched(isWatched) {}

  void settle(Napi::Env env) const {
    if (failure) {
      deferred.Reject(toJs(env, failure).Value());
    } else {
      deferred.Resolve(finish ? finish(env) : env.Undefined());
    }
  }

  Napi::Promise::Deferred deferred;
  Work work;
  Finish finish;
  std::exception_ptr failure;
  // The JavaScript thread is waiting for it. Whichever thread clears this first has left it to the
  // other.
  std::atomic<bool> isWatched;
};

struct NativeThread::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Job*> jobs;
  std::atomic<size_t> queued{0};
  bool isAbandoned = false;
  // Node has torn the channel down, and it must not be touched again.
  bool isChannelGone = false;
  Napi::ThreadSafeFunction channel;
  // JavaScript thread only. Unfinished jobs keep the event loop alive.
  size_t unfinished = 0;
  int settledInARow = 0;
};

NativeThread::NativeThread(Napi::Env env) : shared_(std::make_shared<Shared>()) {
  shared_->channel =
      Napi::ThreadSafeFunction::New(env, Napi::Function::New(env, [](const Napi::CallbackInfo&) {}),
                                    "vitest-pool-nccl", 0, 1, [shared = shared_](Napi::Env) {
                                      const std::lock_guard lock(shared->mutex);
                                      shared->isChannelGone = true;
                                    });
  shared_->channel.Unref(env);
  // Never joined: it may be stuck in a library when the process ends.
  std::thread(serve, shared_).detach();
}

NativeThread::~NativeThread() {
  const std::lock_guard lock(shared_->mutex);
  shared_->isAbandoned = true;
  shared_->changed.notify_one();
}

Napi::Promise NativeThread::submit(Napi::Env env, Work work) {
  const bool watches = shared_->unfinished == 0 && shared_->settledInARow < kMostInARow;
  auto* job = new Job(env, std::move(work), watches);
  const Napi::Promise promise = job->deferred.Promise();
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->jobs.push_back(job);
    ++shared_->queued;
  }
  shared_->changed.notify_one();

  if (watches) lingerUntil(kWaitForResult, [job] { return !job->isWatched; });
  if (watches && !job->isWatched.exchange(false)) {
    ++shared_->settledInARow;
    std::unique_ptr<Job>(job)->settle(env);
  } else if (shared_->unfinished++ == 0) {
    shared_->channel.Ref(env);
  }
  return promise;
}

void NativeThread::serve(const std::shared_ptr<Shared>& shared) {
  reserveSignalStack();
  const auto settle = [shared](Napi::Env env, Napi::Function, Job* finished) {
    shared->settledInARow = 0;
    if (--shared->unfinished == 0) shared->channel.Unref(env);
    std::unique_ptr<Job>(finished)->settle(env);
  };

  for (;;) {
    lingerUntil(kWaitForJob, [&] { return shared->queued > 0; });
    std::unique_lock lock(shared->mutex);
    shared->changed.wait(lock, [&] { return !shared->jobs.empty() || shared->isAbandoned; });
    if (shared->jobs.empty()) {
      if (!shared->isChannelGone) shared->channel.Release();
      return;
    }
    Job* job = shared->jobs.front();
    shared->jobs.pop_front();
    --shared->queued;
    lock.unlock();
    try {
      job->finish = job->work();
    } catch (const std::exception&) {
      job->failure = std::current_exception();
    }
    if (job->isWatched.exchange(false)) continue;
    lock.lock();
    if (shared->isChannelGone) return;
    shared->channel.NonBlockingCall(job, settle);
  }
}

}  // namespace pool::bindings
