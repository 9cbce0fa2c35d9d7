#pragma once

// libc's string functions cannot be called before a sanitizer has started, and the loader calls
// dlsym and getenv before then.

namespace pool {

inline bool startsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) text++, prefix++;
  return *prefix == '\0';
}

inline bool isSame(const char* left, const char* right) {
  return startsWith(left, right) && startsWith(right, left);
}

}  // namespace pool
