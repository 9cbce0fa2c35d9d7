#include "bindings/values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace pool::bindings {
namespace {

constexpr double kMaxSafeInteger = 9007199254740991.0;

[[noreturn]] void refuse(const Napi::Value& value, const char* name, const char* expected) {
  throw Napi::TypeError::New(value.Env(), std::string(name) + " must be " + expected);
}

double toWhole(const Napi::Value& value, const char* name, double lowest, double highest) {
  const double number = value.IsNumber() ? value.As<Napi::Number>().DoubleValue() : NAN;
  if (number != std::floor(number) || number < lowest || number > highest) {
    refuse(value, name, "a whole number in range");
  }
  return number;
}

}  // namespace

size_t toSize(const Napi::Value& value, const char* name) {
  return static_cast<size_t>(toWhole(value, name, 0, kMaxSafeInteger));
}

int toInt(const Napi::Value& value, const char* name, int lowest, int highest) {
  return static_cast<int>(toWhole(value, name, lowest, highest));
}

uint64_t toAddress(const Napi::Value& value) {
  bool isExact = false;
  const uint64_t address = value.IsBigInt() ? value.As<Napi::BigInt>().Uint64Value(&isExact) : 0;
  if (!isExact || address == 0) refuse(value, "address", "a positive bigint");
  return address;
}

std::string toText(const Napi::Value& value, const char* name) {
  if (!value.IsString()) refuse(value, name, "a string");
  return value.As<Napi::String>();
}

Napi::Object toObject(const Napi::Value& value, const char* name) {
  if (!value.IsObject()) refuse(value, name, "an object");
  return value.As<Napi::Object>();
}

std::vector<std::byte> toBytes(const Napi::Value& value, const char* name) {
  if (!value.IsTypedArray() || value.As<Napi::TypedArray>().TypedArrayType() != napi_uint8_array) {
    refuse(value, name, "a Uint8Array");
  }
  auto array = value.As<Napi::Uint8Array>();
  const auto* start = reinterpret_cast<const std::byte*>(array.Data());
  return {start, start + array.ByteLength()};
}

Scalar toScalar(const std::vector<std::byte>& bytes) {
  const size_t size = bytes.size();
  if (size != 1 && size != 2 && size != 4 && size != 8) {
    throw Error(Origin::kUsage, "an element has 1, 2, 4 or 8 bytes");
  }
  Scalar scalar{};
  std::copy(bytes.begin(), bytes.end(), scalar.begin());
  return scalar;
}

Napi::Object toJs(Napi::Env env, const DeviceFacts& facts) {
  auto object = Napi::Object::New(env);
  object["kind"] = facts.kind;
  object["ordinal"] = facts.ordinal;
  object["name"] = facts.name;
  object["memoryBytes"] = static_cast<double>(facts.memoryBytes);
  if (facts.kind == "cuda") {
    object["uuid"] = facts.uuid;
    if (!facts.cardUuid.empty()) object["cardUuid"] = facts.cardUuid;
    if (facts.isExclusive) object["isExclusive"] = true;
    object["cudaVersion"] = std::to_string(facts.cudaVersion / 1000) + "." +
                            std::to_string(facts.cudaVersion % 1000 / 10);
    object["computeCapability"] =
        std::to_string(facts.computeMajor) + "." + std::to_string(facts.computeMinor);
  }
  return object;
}

Napi::Object toJs(Napi::Env env, const CommunicatorFacts& facts) {
  auto object = Napi::Object::New(env);
  object["type"] = facts.type;
  if (!facts.transport.empty()) object["transport"] = facts.transport;
  object["rank"] = facts.rank;
  object["size"] = facts.size;
  const auto addIfKnown = [&](const char* name, const auto& field) {
    if (field) object[name] = *field;
  };
  addIfKnown("deviceApi", facts.capabilities.deviceApi);
  addIfKnown("multimem", facts.capabilities.multimem);
  addIfKnown("hostRma", facts.capabilities.hostRma);
  addIfKnown("ginType", facts.capabilities.ginType);
  addIfKnown("railedGinType", facts.capabilities.railedGinType);
  return object;
}

Napi::Uint8Array toJs(Napi::Env env, const void* bytes, size_t count) {
  auto array = Napi::Uint8Array::New(env, count);
  if (count > 0) std::memcpy(array.Data(), bytes, count);
  return array;
}

Napi::Error toJs(Napi::Env env, const std::exception_ptr& failure) {
  constexpr std::array kOrigins{"nccl", "cuda", "host", "loader", "memory", "aborted", "usage"};
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    auto converted = Napi::Error::New(env, error.what());
    converted.Set("origin", kOrigins.at(static_cast<size_t>(error.origin)));
    converted.Set("call", error.call);
    converted.Set("result", static_cast<double>(error.result));
    converted.Set("warning", error.warning);
    return converted;
  } catch (const std::exception& error) {
    return Napi::Error::New(env, error.what());
  }
}

}  // namespace pool::bindings
