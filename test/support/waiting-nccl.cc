// A stand-in for libnccl, in whose calls the peers never come.

#include <unistd.h>

extern "C" {

int ncclCommDestroy(void*) {
  for (;;) pause();
}

int ncclCommSplit(void*, int, int, void**, void*) {
  for (;;) pause();
}
}
