#pragma once

// The files that the loader has mapped.

#include <link.h>

namespace pool {

// Code that was made at run time is in no file, and has no name. The program's own name is empty.
dl_phdr_info fileOf(const void* address);

// The path of the file whose path has this text, after `skipped` other such files, or null.
const char* findFile(const char* text, int skipped);

// The count grows whenever a file is loaded.
unsigned long long countLoads();

}  // namespace pool
