// Records that a process has started, and how each child that it waits for has ended.
// src/shared/protocol/process-events.ts has the type of these lines.

#include <pthread.h>
#include <sys/wait.h>

#include <cctype>

#include "probe/folder.h"
#include "probe/interpose.h"

namespace pool::probe {
namespace {

using Word = std::array<char, 64>;

// It goes into JSON with no escapes.
Word plain(const char* text) {
  Word word{};
  for (size_t index = 0; text != nullptr && text[index] != '\0' && index + 1 < word.size();
       index++) {
    const char each = text[index];
    word[index] = each < ' ' || each > '~' || each == '"' || each == '\\' ? '?' : each;
  }
  return word;
}

Word variable(const char* name) { return plain(std::getenv(name)); }

void noteStart(bool isNewPython) {
  appendEvent(R"({"type":"started","pid":%d,"parent":%d,"name":"%s","ranks":["%s","%s","%s"],)"
              R"("job":"%s %s","isNewPython":%s})",
              getpid(), getppid(), plain(program_invocation_short_name).data(),
              variable("OMPI_COMM_WORLD_RANK").data(), variable("PMI_RANK").data(),
              variable("RANK").data(), variable("TORCHELASTIC_RUN_ID").data(),
              variable("MASTER_PORT").data(), isNewPython ? "true" : "false");
}

__attribute__((constructor)) void watchProcesses() {
  if (!findFolder()) return;
  noteStart(isPython());
  pthread_atfork(nullptr, nullptr, [] { noteStart(false); });
}

}  // namespace
}  // namespace pool::probe

// A fork server's child calls this once it has its own variables.
EXPORTED void vitestNcclRestartProbe() {
  pool::probe::findFolder();
  pool::probe::noteStart(false);
}

// Python, bash and Open MPI all wait through this.
EXPORTED pid_t waitpid(pid_t wanted, int* status, int options) {
  int own = 0;
  const pid_t pid = wait4(wanted, &own, options, nullptr);
  if (pid <= 0) return pid;
  if (status != nullptr) *status = own;
  if (WIFEXITED(own) || WIFSIGNALED(own)) {
    pool::probe::appendEvent(R"({"type":"reaped","pid":%d,"status":%d})", pid, own);
  }
  return pid;
}
