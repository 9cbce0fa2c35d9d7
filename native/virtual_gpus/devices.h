#pragma once

// The devices that a process sees through CUDA, and the real ones behind them.
//
// CUDA_VISIBLE_DEVICES chooses among the machine's virtual GPUs, and the driver is told the real
// ones that they stand for. The choice is read once, when CUDA is first used.

namespace pool::virtual_gpus {

int visibleCount();
bool exists(int device);

// The device's number among the machine's virtual GPUs.
int gpuOf(int device);

// An ordinal that does not exist gives one that CUDA refuses. A negative one stays as it is.
int toReal(int device);

// `likely` if it lies on that real device, else the thread's current one, else the first that does.
int toVirtual(int real, int likely = -1);

// CUDA_VISIBLE_DEVICES as the driver must see it.
char* realVisibleList();

// The virtual devices of a real one share its primary context, so a context does not tell them
// apart. A thread's current device is the one that it set through the runtime. Without that, it is
// the one whose context was retained last before the thread made a context current.
int currentDevice();
void noteDeviceSet(int device);
void noteContextRetained(int device);
void noteContextSet();

}  // namespace pool::virtual_gpus
