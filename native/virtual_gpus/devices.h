#pragma once

// The devices that a program sees, and the real ones behind them.
//
// VITEST_NCCL_VIRTUAL_DEVICES lists the real GPU of each virtual one, as in "GPU-a,GPU-a,GPU-b".
// CUDA_VISIBLE_DEVICES then chooses among the virtual ones, and the driver is told the real ones
// that they stand for. Without that variable every ordinal is its own.

namespace pool::virtual_gpus {

bool isOn();

int visibleCount();

// An ordinal that does not exist gives one that CUDA refuses.
int toReal(int device);

// The calling thread's device if it lies on that real one, and otherwise the first that does.
int toVirtual(int real);

void setCurrent(int device);

// libc's own cannot be called before a sanitizer has started, and the loader calls us by then.
bool startsWith(const char* text, const char* prefix);
bool isSame(const char* left, const char* right);

// Whether the name of the file that holds this code starts so.
bool isInFile(const void* address, const char* prefix);

}  // namespace pool::virtual_gpus
