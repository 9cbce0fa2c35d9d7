#include "nccl/communicator.h"

#include <chrono>
#include <thread>

namespace pool::nccl {
namespace {

constexpr int kMostInStream = 128;

// Spins through the time that a healthy call takes, then stops burning a core.
template <typename Condition>
void pollUntil(const Interrupt& interrupt, Condition isDone) {
  using Clock = std::chrono::steady_clock;
  const auto spinUntil = Clock::now() + std::chrono::milliseconds(10);
  while (!isDone()) {
    interrupt.check();
    if (Clock::now() < spinUntil) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

}  // namespace

void NcclCommunicator::connect(const UniqueId& id, int size, int rank, const Interrupt& interrupt) {
  Config config;
  try {
    nccl_.call(nccl_.commInit, &comm_, size, id, rank, &config);
  } catch (const Error&) {
    nccl_.closeGroups();
    throw;
  }
  awaitReady(nccl_.commInit.name(), interrupt);
  nccl_.dismissWarning();
}

bool NcclCommunicator::split(const SplitRequest& request, Communicator& child,
                             const Interrupt& interrupt) {
  auto& target = dynamic_cast<NcclCommunicator&>(child);
  Config config;
  config.blocking = request.isBlocking ? 1 : 0;
  const int color = request.color < 0 ? kNoColor : request.color;
  // A background thread writes the child's handle, and it is the parent that says when.
  const char* call = nccl_.call(nccl_.commSplit, comm_, color, request.key, &target.comm_, &config);
  awaitReady(call, interrupt);
  if (target.comm_ == nullptr) return false;
  target.awaitReady(call, interrupt);
  nccl_.dismissWarning();
  return true;
}

CommunicatorFacts NcclCommunicator::facts() {
  CommunicatorFacts facts = place();
  facts.capabilities = capabilities();
  return facts;
}

CommunicatorFacts NcclCommunicator::place() {
  CommunicatorFacts facts;
  facts.type = "nccl";
  nccl_.call(nccl_.commUserRank, comm_, &facts.rank);
  nccl_.call(nccl_.commCount, comm_, &facts.size);
  return facts;
}

void NcclCommunicator::run(const std::vector<Operation>& operations, int times,
                           const Interrupt& interrupt) {
  if (operations.empty()) return awaitStream(nccl_.commGetAsyncError.name(), interrupt);
  Operation first = operations.front();
  const bool isScaled = first.reduction == Reduction::kPreMulSum;
  int reduction = static_cast<int>(first.reduction);
  if (isScaled) {
    nccl_.call(nccl_.createPreMulSum, &reduction, first.factor.data(),
               static_cast<int>(first.dtype), kScalarOnHost, comm_);
  }

  const char* call = nccl_.commGetAsyncError.name();
  for (int done = 0; done < times; ++done) {
    interrupt.check();
    call = isTransfer(first.kind) ? enqueueGroup(operations) : enqueue(first, reduction);
    // The kernel is in the stream only once the communicator is ready again.
    awaitReady(call, interrupt);
    // A launch into a full stream blocks, and could not be interrupted.
    if (done % kMostInStream == kMostInStream - 1) awaitStream(call, interrupt);
  }
  awaitStream(call, interrupt);
  if (isScaled) nccl_.call(nccl_.redOpDestroy, reduction, comm_);
}

const char* NcclCommunicator::enqueue(const Operation& operation, int reduction) {
  const auto launch = [&](const auto& function, auto... extra) {
    return nccl_.call(function, operation.input, operation.output, operation.count,
                      static_cast<int>(operation.dtype), extra..., comm_, gpu_.stream());
  };
  const auto transfer = [&](const auto& function, std::byte* memory) {
    return nccl_.call(function, memory, operation.count, static_cast<int>(operation.dtype),
                      operation.peer, comm_, gpu_.stream());
  };
  switch (operation.kind) {
    case Kind::kAllReduce:
      return launch(nccl_.allReduce, reduction);
    case Kind::kReduce:
      return launch(nccl_.reduce, reduction, operation.peer);
    case Kind::kBroadcast:
      return launch(nccl_.broadcast, operation.peer);
    case Kind::kAllGather:
      return launch(nccl_.allGather);
    case Kind::kReduceScatter:
      return launch(nccl_.reduceScatter, reduction);
    case Kind::kAllToAll:
      return nccl_.allToAll ? launch(nccl_.allToAll) : enqueueAsTransfers(operation);
    case Kind::kGather:
      return nccl_.gather ? launch(nccl_.gather, operation.peer) : enqueueAsTransfers(operation);
    case Kind::kScatter:
      return nccl_.scatter ? launch(nccl_.scatter, operation.peer) : enqueueAsTransfers(operation);
    case Kind::kSend:
      return transfer(nccl_.send, operation.input);
    case Kind::kRecv:
      return transfer(nccl_.recv, operation.output);
  }
  throw Error(Origin::kUsage, "unknown kind of operation");
}

const char* NcclCommunicator::enqueueAsTransfers(const Operation& operation) {
  const CommunicatorFacts own = place();
  return enqueueGroup(asTransfers(operation, own.rank, own.size));
}

const char* NcclCommunicator::enqueueGroup(const std::vector<Operation>& transfers) {
  nccl_.call(nccl_.groupStart);
  try {
    for (const Operation& transfer : transfers) enqueue(transfer, 0);
  } catch (const Error&) {
    nccl_.closeGroups();
    throw;
  }
  return nccl_.call(nccl_.groupEnd);
}

bool NcclCommunicator::isReady(const char* call) {
  Result state = kSuccess;
  nccl_.check(nccl_.commGetAsyncError(comm_, &state), call);
  nccl_.check(state, call);
  return state == kSuccess;
}

void NcclCommunicator::awaitReady(const char* call, const Interrupt& interrupt) {
  pollUntil(interrupt, [&] { return isReady(call); });
  // Before 2.26, polling leaves the call's job open on this thread, and a call on another
  // communicator then crashes. Any query closes it.
  int size = 0;
  nccl_.check(nccl_.commCount(comm_, &size), call);
}

void NcclCommunicator::awaitStream(const char* call, const Interrupt& interrupt) {
  pollUntil(interrupt, [&] { return gpu_.isIdle() || (isReady(call) && gpu_.isIdle()); });
  // A kernel also ends when the network fails under it.
  awaitReady(call, interrupt);
}

void NcclCommunicator::checkHealth() {
  if (comm_ != nullptr) isReady(nccl_.commGetAsyncError.name());
}

void NcclCommunicator::destroy(const Interrupt& interrupt) {
  for (const auto& deviceComm : deviceComms_) {
    awaitReady(nccl_.call(nccl_.devCommDestroy, comm_, deviceComm.data()), interrupt);
  }
  awaitReady(nccl_.call(nccl_.commFinalize, comm_), interrupt);
  Comm finalized = comm_;
  comm_ = nullptr;
  nccl_.call(nccl_.commDestroy, finalized);
}

void NcclCommunicator::abort() noexcept {
  if (comm_ != nullptr && nccl_.commAbort) nccl_.commAbort(comm_);
  comm_ = nullptr;
}

}  // namespace pool::nccl
