#pragma once

// Asks the fork server at this abstract socket to run the command, with this process's folder,
// variables and descriptors 0 to 5. Returns true once that command and its own reaper have ended.
// Otherwise nothing was started, and VITEST_NCCL_UNFORKED says why.
// python/_vitest_nccl/forking/requests.py reads the request.
bool runForked(const char* address, char** command);
