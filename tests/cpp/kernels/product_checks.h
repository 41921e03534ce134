#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "base/parallel.h"
#include "base/random.h"
#include "base/tensor.h"

// What the tests of matrix products and convolutions share.
namespace ontrain::kernels::checks {

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// The padding after the values, which kernels may read but must not use, is NaN.
inline Tensor Filled(int64_t size, float value) {
  Tensor tensor(DataType::kFloat32, {size});
  if (tensor.has_data()) {
    std::fill_n(tensor.data<float>(), size + (Buffer::kPadding / sizeof(float)), kNan);
    std::fill_n(tensor.data<float>(), size, value);
  }
  return tensor;
}

inline Tensor Noise(int64_t size, uint64_t seed) {
  Tensor tensor = Filled(size, 0);
  for (int64_t i = 0; i < size; ++i) tensor.data<float>()[i] = (2 * RandomUniform(seed, i)) - 1;
  return tensor;
}

inline Tensor Workspace(int64_t bytes) { return Filled(bytes / int64_t{sizeof(float)}, kNan); }

// Within 2e-6 of the largest expected value, and with nothing written past the end.
inline void ExpectClose(const Tensor& actual, const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  double largest = 1;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  const float* values = actual.data<float>();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(values[i] - expected[i]) <= 2e-6 * largest)) {
      FAIL() << "element " << i << " is " << values[i] << ", not " << expected[i];
    }
  }
  EXPECT_TRUE(std::isnan(values[actual.size()]));
}

// What `compute` gives on one thread, which must have the same bits as on three.
template <typename Compute>
Tensor OnAnyThreads(const Compute& compute) {
  SetThreadCount(3);
  const Tensor threaded = compute();
  SetThreadCount(1);
  Tensor single = compute();
  EXPECT_TRUE(single == threaded) << "the result depends on the number of threads";
  return single;
}

}  // namespace ontrain::kernels::checks
