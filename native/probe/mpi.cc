// As a native program exits, records whether it had started MPI. Python's probe does so for Python.

#include <algorithm>

#include "probe/folder.h"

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
