#pragma once

#include <cstddef>
#include <span>

#include "formats/stored_tensor.h"

// Between float32 and the other float types of files, whose bytes need not be aligned. Rounding is to the nearest even.
namespace ontrain {

constexpr bool IsConvertedFloat(StoredType type) {
  return type == StoredType::kFloat16 || type == StoredType::kBfloat16 || type == StoredType::kFloat64;
}

// A finite float64 stays finite: a mask of the lowest double must not become -inf.
void DecodeFloats(StoredType type, const std::byte* stored, std::span<float> values);
void EncodeFloats(StoredType type, std::span<const float> values, std::byte* stored);

}  // namespace ontrain
