// A process that has left its reaper's process group survives SIGKILL of that reaper. So all that
// a run starts inherits a variable which names the run, and a later run kills what carries it.

#pragma once

#include <sys/types.h>

namespace leftovers {

// Sets the variable to name `starter`, unless it already names a live run.
void nameRun(pid_t starter);

// Kills this user's processes whose variable names a run that has ended.
void killAll();

}  // namespace leftovers
