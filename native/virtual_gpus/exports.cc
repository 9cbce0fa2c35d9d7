// Preloaded into programs whose ranks share GPUs. It stands before each function of table.inc,
// whether the program links to the function or looks it up by name.

#include <dlfcn.h>

#include "interposing/text.h"
#include "virtual_gpus/callers.h"
#include "virtual_gpus/device_rules.h"
#include "virtual_gpus/memory_rules.h"
#include "virtual_gpus/nccl_rules.h"
#include "virtual_gpus/nvml_rules.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))
#define SIGNATURE(name) \
  EXPORTED int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j)

using namespace pool;
using namespace pool::virtual_gpus;

#define CALL(name, ...) SIGNATURE(name);
#include "virtual_gpus/table.inc"
#undef CALL

namespace {

void* wrapperOf(const char* name, void* real);

// The driver picks a version of the named function, and gives the address that it exports it at.
template <int kAt, int kName>
int looksUp(const Call& call) {
  return call.proceedThen([&] {
    void*& found = *call.pointer<void*>(kAt);
    if (found != nullptr) found = wrapperOf(call.pointer<char>(kName), found);
  });
}

struct Row {
  RealFunction real;
  decltype(&cudaSetDevice) wrapper;
  std::array<Rule, 4> rules;
};

#define CALL(name, ...) Row name##Row{RealFunction{#name}, name, {__VA_ARGS__, nullptr}};
#include "virtual_gpus/table.inc"
#undef CALL

constexpr Row* kRows[] = {
#define CALL(name, ...) &name##Row,
#include "virtual_gpus/table.inc"
#undef CALL
};

// Gives `real` back if the table has no function of that address whose name starts so.
void* wrapperOf(const char* name, void* real) {
  for (Row* row : kRows) {
    if (!startsWith(row->real.name(), name) || row->real.address() != real) continue;
    return reinterpret_cast<void*>(row->wrapper);
  }
  return real;
}

__attribute__((noinline)) int forward(Row& row, const void* caller, const Words& words) {
  const Call call{words, row.rules.data(), row.real.addressFor(caller)};
  // A program that looks for CUDA at run time can find these functions where there is none.
  if (call.real == nullptr) return errorWithout(row.real.name());
  settleGpuList();
  // A static runtime never calls the shared one's functions.
  const bool isRuntime = startsWith(row.real.name(), "cuda");
  const bool translates = hasVirtualGpus() && (isRuntime || !needsRealDevices(caller));
  return translates ? call.proceed() : call.callReal();
}

// Apart from dlsym, whose frame must hold nothing that would prevent its tail call.
__attribute__((noinline)) void* wrapperFor(const void* caller, void* library, const char* name) {
  // Those two searches find the exported wrappers anyway.
  if (library == RTLD_DEFAULT || library == RTLD_NEXT) return nullptr;
  for (Row* row : kRows) {
    if (!isSame(row->real.name(), name)) continue;
    // The program's own search comes last, since dlerror reports on the last one.
    void* real = needsRealDevices(caller) ? nullptr : row->real.address();
    const bool isWrapped = real != nullptr && realLookup()(library, name) == real;
    return isWrapped ? reinterpret_cast<void*>(row->wrapper) : nullptr;
  }
  return nullptr;
}

}  // namespace

#define CALL(name, ...)                                                                     \
  SIGNATURE(name) {                                                                         \
    return forward(name##Row, __builtin_return_address(0), {a, b, c, d, e, f, g, h, i, j}); \
  }
#include "virtual_gpus/table.inc"

EXPORTED void* dlsym(void* library, const char* name) noexcept {
  if (void* wrapper = wrapperFor(__builtin_return_address(0), library, name)) return wrapper;
  // RTLD_NEXT counts from the return address, so this must be a tail call.
  return realLookup()(library, name);
}
