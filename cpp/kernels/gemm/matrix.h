#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "base/shape.h"

namespace ontrain::kernels::gemm {

struct Range {
  int64_t begin = 0;
  int64_t size = 0;

  [[nodiscard]] int64_t end() const { return begin + size; }
};

// Part `index` of [0, size) cut as evenly as can be into `parts`, each beginning at a multiple of `unit`.
inline Range EvenPart(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = DivideRoundingUp(size, unit);
  const int64_t begin = units * index / parts * unit;
  return {begin, std::min(size, units * (index + 1) / parts * unit) - begin};
}

// Strides count elements, and may be zero or negative.
struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  [[nodiscard]] const float* At(int64_t row, int64_t column) const {
    return data + ((row * row_stride) + (column * column_stride));
  }
  [[nodiscard]] Matrix From(int64_t row, int64_t column) const { return {At(row, column), row_stride, column_stride}; }
  [[nodiscard]] Matrix Transposed() const { return {data, column_stride, row_stride}; }
};

struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  [[nodiscard]] bool active() const { return low != Clamp{}.low || high != Clamp{}.high; }
};

// Where clamp(product + addend) goes. Both have dense rows. The addend may be null, or the data itself.
struct Target {
  float* data = nullptr;
  int64_t stride = 0;
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  Clamp clamp;

  [[nodiscard]] Target From(int64_t row, int64_t column) const {
    const float* shifted = addend == nullptr ? nullptr : addend + ((row * addend_stride) + column);
    return {data + ((row * stride) + column), stride, shifted, addend_stride, clamp};
  }
};

}  // namespace ontrain::kernels::gemm
