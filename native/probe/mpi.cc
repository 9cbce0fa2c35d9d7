// As a native program exits, records whether it had started MPI. Python's probe does so for Python.
// It also makes MPI_Abort end a rank of the pool's MPI world.

#include <algorithm>

#include "probe/folder.h"
#include "probe/interpose.h"

namespace pool::probe {
namespace {

// A launcher of MPI sets one of these. Without it, MPI makes a world of one.
constexpr std::array<const char*, 3> kRankVariables{"OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                                    "PMIX_RANK"};

bool isAlone = false;
bool isNative = false;

// It is read at the start, since MPI sets some of the variables in a world of one too.
__attribute__((constructor)) void noteLauncher() {
  isNative = findFolder() && !isPython();
  isAlone = std::none_of(kRankVariables.begin(), kRankVariables.end(),
                         [](const char* name) { return std::getenv(name) != nullptr; });
}

// MPI_Initialized may be called at any time, and is declared alike in every implementation.
__attribute__((destructor)) void noteMpi() {
  void* ask = isNative ? dlsym(RTLD_DEFAULT, "MPI_Initialized") : nullptr;
  int hasStarted = 0;
  if (ask != nullptr) reinterpret_cast<int (*)(int*)>(ask)(&hasStarted);
  if (hasStarted == 0) return;
  appendEvent(R"({"type":"mpi","pid":%d,"isAlone":%s,"isAskedFor":true})", getpid(),
              isAlone ? "true" : "false");
}

}  // namespace
}  // namespace pool::probe

// MPICH's returns, and leaves the killing to mpiexec, so the case could pass meanwhile. A signal
// also gives the report the caller's line. The communicator is an int or a pointer, in the same
// register.
EXPORTED int MPI_Abort(void* communicator, int code) {
  void* real = pool::probe::findFor(__builtin_return_address(0), "MPI_Abort");
  if (real == nullptr || pool::probe::hasFile("mpi-world")) {
    dprintf(STDERR_FILENO, "MPI_Abort was called with the error code %d.\n", code);
    std::abort();
  }
  return reinterpret_cast<decltype(&MPI_Abort)>(real)(communicator, code);
}
