#include "formats/float_conversion.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/half.h"
#include "formats/bytes.h"

namespace ontrain {
namespace {

constexpr uint32_t ShiftRoundingToEven(uint32_t bits, uint32_t shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1U)) >> shift;
}

uint16_t ToFloat16(float value) {
  const float magnitude = std::fabs(value);
  uint32_t half = 0;
  if (std::isnan(value)) {
    half = kHalfInfinity | 0x200U;
  } else if (magnitude < 0x1p-14F) {
    half = static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  } else {
    half = std::min(ShiftRoundingToEven(std::bit_cast<uint32_t>(magnitude) - kExtraBias, kExtraBits), kHalfInfinity);
  }
  return static_cast<uint16_t>(half | (std::signbit(value) ? 0x8000U : 0U));
}

uint16_t ToBfloat16(float value) {
  return static_cast<uint16_t>(std::isnan(value) ? 0x7fc0 : ShiftRoundingToEven(std::bit_cast<uint32_t>(value), 16));
}

float FromFloat64(double value) {
  return static_cast<float>(std::isfinite(value) ? std::clamp<double>(value, -FLT_MAX, FLT_MAX) : value);
}

double ToFloat64(float value) { return value; }

template <typename Stored, float (*kConvert)(Stored)>
void Decode(const std::byte* stored, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = kConvert(LoadUnaligned<Stored>(stored + (i * sizeof(Stored))));
}

template <typename Stored, Stored (*kConvert)(float)>
void Encode(std::span<const float> values, std::byte* stored) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Stored element = kConvert(values[i]);
    std::memcpy(stored + (i * sizeof(Stored)), &element, sizeof(Stored));
  }
}

}  // namespace

void DecodeFloats(StoredType type, const std::byte* stored, std::span<float> values) {
  if (type == StoredType::kFloat16) Decode<uint16_t, FromFloat16>(stored, values);
  if (type == StoredType::kBfloat16) Decode<uint16_t, FromBfloat16>(stored, values);
  if (type == StoredType::kFloat64) Decode<double, FromFloat64>(stored, values);
}

void EncodeFloats(StoredType type, std::span<const float> values, std::byte* stored) {
  if (type == StoredType::kFloat16) Encode<uint16_t, ToFloat16>(values, stored);
  if (type == StoredType::kBfloat16) Encode<uint16_t, ToBfloat16>(values, stored);
  if (type == StoredType::kFloat64) Encode<double, ToFloat64>(values, stored);
}

}  // namespace ontrain
