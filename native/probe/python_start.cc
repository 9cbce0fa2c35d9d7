// Sets two variables in a Python that is starting, before the interpreter reads them.

#include <sys/mman.h>

#include <cstring>

#include "probe/folder.h"

namespace pool::probe {
namespace {

// src/engine/world/hash-seeds.ts leaves each of the pool's ranks this many seeds.
constexpr long kSeedsForEachRank = 256;
constexpr long kMostRanks = 4000;

// A script that sets PYTHONPATH would otherwise leave the Python probe out.
void putProbeOnPath() {
  const char* probe = std::getenv("VITEST_NCCL_PYTHON_PROBE");
  const char* given = std::getenv("PYTHONPATH");
  if (probe == nullptr) return;
  if (given == nullptr || given[0] == '\0') {
    setenv("PYTHONPATH", probe, 1);
    return;
  }
  char* joined = nullptr;
  if (std::strstr(given, probe) == given || asprintf(&joined, "%s:%s", probe, given) < 0) return;
  setenv("PYTHONPATH", joined, 1);
  std::free(joined);
}

// A process that a launcher has numbered looks among that rank's seeds, so that it gets the same
// one whichever rank starts first.
long firstSeedToTry() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"}) {
    const char* rank = std::getenv(name);
    if (rank != nullptr) {
      return (std::labs(std::strtol(rank, nullptr, 10)) % kMostRanks + 1) * kSeedsForEachRank;
    }
  }
  return 0;
}

// The number of a seed that no live process of this program has, or -1. Its lock on that byte of
// the event file lasts as long as the mapping, and so needs no descriptor.
long claimSeed() {
  const int file = open(eventFile.data(), O_RDWR | O_CLOEXEC);
  if (file < 0) return -1;
  long claimed = -1;
  const long first = firstSeedToTry();
  for (long seed = first; claimed < 0 && seed < first + kSeedsForEachRank; seed++) {
    struct flock lock{F_WRLCK, SEEK_SET, seed, 1, 0};
    if (fcntl(file, F_OFD_SETLK, &lock) == 0) claimed = seed;
  }
  if (mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0) == MAP_FAILED) claimed = -1;
  close(file);
  return claimed;
}

// A PYTHONHASHSEED that is passed on would hide bugs that depend on the order of a set. So each
// Python gets its own, and VITEST_NCCL_HASH_SEED tells that from one which the user has set.
void giveHashSeed() {
  const char* first = std::getenv("VITEST_NCCL_HASH_SEEDS");
  const char* given = std::getenv("PYTHONHASHSEED");
  const char* ours = std::getenv("VITEST_NCCL_HASH_SEED");
  const bool isUsers =
      given != nullptr && given[0] != '\0' && (ours == nullptr || std::strcmp(given, ours) != 0);
  if (first == nullptr || isUsers || eventFile[0] == '\0') return;
  std::array<char, 24> seed{};
  const long claimed = claimSeed();
  // With an empty value, Python draws a seed for itself.
  if (claimed >= 0) {
    std::snprintf(seed.data(), seed.size(), "%ld", std::strtol(first, nullptr, 10) + claimed);
  }
  setenv("PYTHONHASHSEED", seed.data(), 1);
  setenv("VITEST_NCCL_HASH_SEED", seed.data(), 1);
}

__attribute__((constructor)) void preparePython() {
  const int earlier = errno;
  if (findFolder() && isPython()) {
    putProbeOnPath();
    giveHashSeed();
  }
  errno = earlier;
}

}  // namespace
}  // namespace pool::probe
