#include "fork_client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr std::array<int, 6> kDescriptors{0, 1, 2, 3, 4, 5};
// A server may be stopped, or busy with a client that is.
constexpr int kGreetingMs = 20000;

// Any user can listen at an abstract socket.
int connectTo(const char* name) {
  sockaddr_un address{AF_UNIX, {}};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + std::strlen(address.sun_path + 1);
  const int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (server < 0) return -1;
  ucred peer{};
  socklen_t peerSize = sizeof peer;
  pollfd greeting{server, POLLIN, 0};
  char byte = 0;
  if (connect(server, reinterpret_cast<sockaddr*>(&address), size) == 0 &&
      getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &peerSize) == 0 && peer.uid == geteuid() &&
      poll(&greeting, 1, kGreetingMs) == 1 && read(server, &byte, 1) == 1) {
    return server;
  }
  close(server);
  return -1;
}

void sendDescriptors(int server) {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof kDescriptors)> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof kDescriptors), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), kDescriptors.data(), sizeof kDescriptors);
  sendmsg(server, &message, MSG_NOSIGNAL);
}

void sendField(int server, const char* text) {
  for (size_t left = std::strlen(text) + 1; left > 0;) {
    const ssize_t sent = send(server, text, left, MSG_NOSIGNAL);
    if (sent <= 0) return;
    text += sent;
    left -= sent;
  }
}

// An empty field ends a list.
void sendList(int server, char** list) {
  for (; *list != nullptr; list++) sendField(server, *list);
  sendField(server, "");
}

}  // namespace

bool runForked(const char* address, char** command) {
  std::array<char, PATH_MAX> folder{};
  std::array<char, 1024> answer{};
  const int server = getcwd(folder.data(), folder.size()) != nullptr ? connectTo(address) : -1;
  if (server >= 0) {
    sendDescriptors(server);
    sendField(server, folder.data());
    sendField(server, "0,1,2,3,4,5");
    sendList(server, command);
    sendList(server, environ);
    shutdown(server, SHUT_WR);
    recv(server, answer.data(), answer.size() - 1, MSG_WAITALL);
    close(server);
  }
  if (answer[0] == '+') return true;
  setenv("VITEST_NCCL_UNFORKED", answer[0] == '-' ? &answer[1] : "the fork server did not answer",
         1);
  return false;
}
