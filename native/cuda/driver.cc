#include "cuda/driver.h"

#include <string>
#include <string_view>

namespace pool::cuda {
std::string formatUuid(const Uuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (size_t index = 0; index < uuid.size(); ++index) {
    if (index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += kDigits[uuid[index] >> 4U];
    text += kDigits[uuid[index] & 15U];
  }
  return text;
}

void Driver::check(Result result, const char* call) const {
  if (result == kSuccess) return;
  const char* name = nullptr;
  const char* meaning = nullptr;
  getErrorName(result, &name);
  getErrorString(result, &meaning);
  std::string message = name != nullptr ? name : "error " + std::to_string(result);
  if (meaning != nullptr) message += std::string(" (") + meaning + ")";
  throw Error(Origin::kCuda, message, call, result);
}

DeviceFacts Driver::describe(int ordinal) const {
  int device = 0;
  call(deviceGet, &device, ordinal);

  DeviceFacts facts;
  facts.kind = "cuda";
  facts.ordinal = ordinal;
  std::array<char, 256> name{};
  call(deviceGetName, name.data(), static_cast<int>(name.size() - 1), device);
  facts.name = name.data();
  call(deviceGetAttribute, &facts.computeMajor, kComputeCapabilityMajor, device);
  call(deviceGetAttribute, &facts.computeMinor, kComputeCapabilityMinor, device);
  call(deviceTotalMem, &facts.memoryBytes, device);
  call(getVersion, &facts.cudaVersion);
  int mode = 0;
  facts.isExclusive =
      deviceGetAttribute(&mode, kComputeMode, device) == kSuccess && mode == kExclusiveProcess;

  // Spelt as CUDA_VISIBLE_DEVICES takes it. Only a MIG instance has a UUID other than its card's.
  Uuid card{};
  call(deviceGetUuid, &card, device);
  Uuid instance = card;
  if (instanceGetUuid) call(instanceGetUuid, &instance, device);
  facts.uuid = (instance == card ? "GPU-" : "MIG-") + formatUuid(instance);
  if (instance != card) facts.cardUuid = "GPU-" + formatUuid(card);
  return facts;
}

std::vector<DeviceFacts> Driver::visibleDevices() const {
  call(init, 0U);
  int count = 0;
  call(deviceGetCount, &count);
  std::vector<DeviceFacts> devices;
  devices.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices.push_back(describe(ordinal));
  return devices;
}

}  // namespace pool::cuda
