// A stand-in for libnccl that knows its version and a few variable names, and nothing else.
// It serves the tests of start-up errors. With -DCRASH, -DHANG or -DPRINT it does that as it loads.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

extern "C" {

const char* knownNames[] = {"NCCL_DEBUG", "NCCL_WIN_ENABLE", "NCCL_P2P_DISABLE",
                            "NCCL_SOCKET_IFNAME"};

#ifdef BANNER
const char* banner = "NCCL version " BANNER "+cuda0.0";
#endif

int ncclGetVersion(int* version) {
#if defined(CRASH)
  std::abort();
#elif defined(HANG)
  for (;;) pause();
#elif defined(PRINT)
  dprintf(STDOUT_FILENO, "a line of the library's\n");
#endif
  *version = VERSION;
  return 0;
}
}
