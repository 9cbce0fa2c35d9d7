// Gives a world private TCP ports, so that cases which listen on the same one can run side by side.
//
// $VITEST_NCCL_PORTS is a folder that is named after a loopback address of the world's own. A
// socket that is bound to a fixed port gets that address, and leaves a file there under the port's
// number. A connection goes to that address if the file names one that it would have reached, and
// otherwise where it was meant to. src/engine/placement/private-ports.ts makes the folders.

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "probe/folder.h"
#include "probe/interpose.h"

namespace pool::probe {
namespace {

// Above those that Linux hands out by itself, so that no connection has one as its source.
constexpr int kFirstFreePort = 61000;
constexpr int kFreePorts = 4500;
constexpr int kMostTries = 64;

using Path = std::array<char, PATH_MAX + 16>;
using Use = int(int, const sockaddr*, socklen_t);
using Ask = int(int, sockaddr*, socklen_t*);

// Another library's constructor may call these before ours has run.
template <typename Function>
Function* next(Function*& kept, const char* name) {
  if (kept == nullptr) kept = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
  return kept;
}

Use* realBind = nullptr;
Use* realConnect = nullptr;
Ask* realGetsockname = nullptr;
Ask* realGetpeername = nullptr;

struct Address {
  union {
    sockaddr plain;
    sockaddr_in v4;
    sockaddr_in6 v6{};
  };

  Address() = default;
  Address(const sockaddr* given, socklen_t size) {
    if (given != nullptr) std::memcpy(&v6, given, std::min<size_t>(size, sizeof v6));
    if (size < length()) plain.sa_family = AF_UNSPEC;
  }
  Address(sa_family_t family, in_addr_t host, int port) {
    plain.sa_family = family;
    setPort(port);
    if (!isV6()) {
      v4.sin_addr.s_addr = htonl(host);
      return;
    }
    v6.sin6_addr.s6_addr32[2] = htonl(0xffff);
    v6.sin6_addr.s6_addr32[3] = htonl(host);
  }

  [[nodiscard]] bool isV6() const { return plain.sa_family == AF_INET6; }
  [[nodiscard]] bool isInternet() const { return isV6() || plain.sa_family == AF_INET; }
  [[nodiscard]] bool isOnlyV6() const { return isV6() && !IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr); }
  [[nodiscard]] socklen_t length() const { return isV6() ? sizeof v6 : sizeof v4; }
  // The port has one place in both families.
  [[nodiscard]] int port() const { return ntohs(v4.sin_port); }
  void setPort(int port) { v4.sin_port = htons(port); }
  // Zero for an address that only IPv6 has.
  [[nodiscard]] in_addr_t host() const {
    if (isOnlyV6()) return 0;
    return ntohl(isV6() ? v6.sin6_addr.s6_addr32[3] : v4.sin_addr.s_addr);
  }
  [[nodiscard]] bool isWildcard() const {
    return isOnlyV6() ? IN6_IS_ADDR_UNSPECIFIED(&v6.sin6_addr) : host() == INADDR_ANY;
  }
  [[nodiscard]] Address loopback() const {
    Address own(plain.sa_family, INADDR_LOOPBACK, port());
    if (isV6()) own.v6.sin6_addr = in6addr_loopback;
    return own;
  }
};

// A program may listen on one port twice, once for IPv6 alone, so the world has an address for that
// too.
in_addr_t ownHost(bool isOnlyV6) {
  const char* slash = std::strrchr(portsFolder.data(), '/');
  return (slash == nullptr ? INADDR_LOOPBACK : ntohl(inet_addr(slash + 1))) + (isOnlyV6 ? 1 : 0);
}

Path fileOf(int port, bool isOnlyV6) {
  Path path{};
  std::snprintf(path.data(), path.size(), "%s/%d%s", portsFolder.data(), port,
                isOnlyV6 ? ".6" : "");
  return path;
}

// The address that the world's listener asked for. Its family is AF_UNSPEC if there is none.
Address askedFor(int port, bool isOnlyV6) {
  Address given;
  const int file = open(fileOf(port, isOnlyV6).data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return given;
  if (read(file, &given, sizeof given) != sizeof given) given.plain.sa_family = AF_UNSPEC;
  close(file);
  return given;
}

int optionOf(int socket, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(socket, level, name, &value, &size);
  return value;
}

void allowV4(int socket, const Address& address) {
  const int off = 0;
  if (address.isV6()) setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
}

// The error with which binding there fails, or 0.
int tryBinding(const Address& address, int type, int reusesAddress) {
  const int trial = socket(address.plain.sa_family, type | SOCK_CLOEXEC, 0);
  if (trial < 0) return errno;
  setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &reusesAddress, sizeof reusesAddress);
  const int error = next(realBind, "bind")(trial, &address.plain, address.length()) ? errno : 0;
  close(trial);
  return error;
}

// A listener on another loopback address is left alone, since its program tells those apart.
bool isThisMachine(Address address) {
  if (address.isWildcard() || address.host() == INADDR_LOOPBACK) return true;
  address.setPort(0);
  return address.host() >> 24U != IN_LOOPBACKNET && tryBinding(address, SOCK_DGRAM, 0) == 0;
}

bool isTcp(int socket, const Address& address) {
  return portsFolder[0] != '\0' && address.isInternet() &&
         optionOf(socket, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

// The pool asks NCCL's RAS from outside the world, on a port that it has chosen for this rank.
bool isRasPort(int port) {
  const char* given = std::getenv("NCCL_RAS_ADDR");
  const char* colon = given == nullptr ? nullptr : std::strrchr(given, ':');
  return colon != nullptr && std::strtol(colon + 1, nullptr, 10) == port;
}

// Each call, in any of the run's worlds, gives the next number. -1 if the folder is gone.
long takeNumber() {
  Path path{};
  std::snprintf(path.data(), path.size(), "%s/../count", portsFolder.data());
  const int file = open(path.data(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return -1;
  const long number = write(file, ".", 1) == 1 ? lseek(file, 0, SEEK_CUR) : -1;
  close(file);
  return number;
}

// Suites look for a free port, close it, and listen there seconds later. Linux would give it to
// another world meanwhile.
int bindAnyPort(int socket, const Address& given) {
  Address chosen = given;
  for (int tries = 0; tries < kMostTries; tries++) {
    const long number = takeNumber();
    if (number < 0) break;
    chosen.setPort(kFirstFreePort + static_cast<int>(number % kFreePorts));
    if (tryBinding({AF_INET, INADDR_ANY, chosen.port()}, SOCK_STREAM, 0) != 0) continue;
    if (realBind(socket, &chosen.plain, chosen.length()) != 0) continue;
    for (const bool isOnlyV6 : {false, true}) unlink(fileOf(chosen.port(), isOnlyV6).data());
    return 0;
  }
  return realBind(socket, &given.plain, given.length());
}

int bindPrivately(int socket, const Address& given) {
  const int port = given.port();
  // A port that something outside the run listens on stays taken.
  const bool isTaken = tryBinding({AF_INET, INADDR_LOOPBACK, port}, SOCK_STREAM, 1) == EADDRINUSE;
  if (isTaken || isRasPort(port) || !isThisMachine(given)) {
    // The file of an earlier listener on all addresses would divert this socket's connections.
    if (!isTaken && askedFor(port, false).isWildcard()) unlink(fileOf(port, false).data());
    return realBind(socket, &given.plain, given.length());
  }
  const bool isOnlyV6 =
      given.isOnlyV6() && (!given.isWildcard() || optionOf(socket, IPPROTO_IPV6, IPV6_V6ONLY) != 0);
  const Address own(given.plain.sa_family, ownHost(isOnlyV6), port);
  allowV4(socket, own);
  if (realBind(socket, &own.plain, own.length()) != 0) return -1;
  const int file = open(fileOf(port, isOnlyV6).data(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return -1;
  [[maybe_unused]] const ssize_t written = write(file, &given, sizeof given);
  close(file);
  return 0;
}

// Whether Linux would have given this connection to a listener on that address.
bool reaches(const Address& wanted, const Address& listener) {
  if (!listener.isInternet()) return false;
  if (listener.isWildcard()) {
    const bool isLocal = wanted.host() >> 24U == IN_LOOPBACKNET || isThisMachine(wanted);
    return isLocal && (listener.isOnlyV6() || !wanted.isOnlyV6());
  }
  if (wanted.isOnlyV6() != listener.isOnlyV6()) return false;
  if (!wanted.isOnlyV6()) {
    return listener.host() == (wanted.isWildcard() ? INADDR_LOOPBACK : wanted.host());
  }
  const in6_addr& host = wanted.isWildcard() ? in6addr_loopback : wanted.v6.sin6_addr;
  return IN6_ARE_ADDR_EQUAL(&host, &listener.v6.sin6_addr);
}

Address findListener(int socket, const Address& wanted) {
  for (const bool isOnlyV6 : {true, false}) {
    if (isOnlyV6 && !wanted.isOnlyV6()) continue;
    if (!reaches(wanted, askedFor(wanted.port(), isOnlyV6))) continue;
    allowV4(socket, wanted);
    return {wanted.plain.sa_family, ownHost(isOnlyV6), wanted.port()};
  }
  return wanted;
}

// A listener gets the address that it asked for, and a connection that of the loopback interface.
int askAddress(Ask* real, int socket, sockaddr* address, socklen_t* size) {
  const socklen_t room = size == nullptr ? 0 : *size;
  const int result = real(socket, address, size);
  if (result != 0 || portsFolder[0] == '\0' || size == nullptr) return result;
  const Address found(address, std::min(room, *size));
  const bool isOnlyV6 = found.host() == ownHost(true);
  if (!found.isInternet() || (found.host() != ownHost(false) && !isOnlyV6)) return 0;
  const int earlier = errno;
  Address shown = found.loopback();
  Address other;
  socklen_t otherSize = sizeof other;
  if (next(realGetpeername, "getpeername")(socket, &other.plain, &otherSize) != 0) {
    const Address asked = askedFor(found.port(), isOnlyV6);
    if (asked.plain.sa_family == found.plain.sa_family) shown = asked;
  }
  std::memcpy(address, &shown, shown.length());
  errno = earlier;
  return 0;
}

}  // namespace
}  // namespace pool::probe

using namespace pool::probe;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED int bind(int socket, const sockaddr* address, socklen_t size) noexcept {
  const Address given(address, size);
  next(realBind, "bind");
  if (!isTcp(socket, given)) return realBind(socket, address, size);
  return given.port() == 0 ? bindAnyPort(socket, given) : bindPrivately(socket, given);
}

EXPORTED int connect(int socket, const sockaddr* address, socklen_t size) {
  const Address wanted(address, size);
  next(realConnect, "connect");
  if (!isTcp(socket, wanted)) return realConnect(socket, address, size);
  const Address found = findListener(socket, wanted);
  return realConnect(socket, &found.plain, found.length());
}

EXPORTED int getsockname(int socket, sockaddr* address, socklen_t* size) noexcept {
  return askAddress(next(realGetsockname, "getsockname"), socket, address, size);
}

EXPORTED int getpeername(int socket, sockaddr* address, socklen_t* size) noexcept {
  return askAddress(next(realGetpeername, "getpeername"), socket, address, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
