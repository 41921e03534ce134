#pragma once

#include <bit>
#include <cstdint>

// The values of 16-bit floats.
namespace ontrain {

inline constexpr uint32_t kFloatInfinity = 0x7f800000;
inline constexpr uint32_t kHalfInfinity = 0x7c00;
// The mantissa bits that float32 has beyond float16's, and the difference of their exponent biases.
inline constexpr uint32_t kExtraBits = 13;
inline constexpr uint32_t kExtraBias = (127U - 15U) << 23U;

inline float FromFloat16(uint16_t half) {
  const uint32_t magnitude = half & 0x7fffU;
  uint32_t bits = (magnitude << kExtraBits) + kExtraBias;
  if (magnitude >= kHalfInfinity) bits |= kFloatInfinity;
  if (magnitude < 0x400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | ((half & 0x8000U) << 16U));
}

inline float FromBfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

}  // namespace ontrain
