#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <vector>

#include "base/parallel.h"
#include "base/random.h"

// Kernels are compared with plain loops in double precision.
namespace ontrain::kernels {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline Floats Uniform(size_t size, uint64_t seed, float low = -1, float high = 1) {
  Floats values(size);
  for (size_t i = 0; i < size; ++i) values[i] = low + ((high - low) * RandomUniform(MixKey(seed, "test"), i));
  return values;
}

template <typename T>
std::byte* Bytes(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

// Within `tolerance` * (1 + |expected|), with NaN and infinities in the same places.
template <typename T>
testing::AssertionResult Close(const Floats& actual, const std::vector<T>& expected, double tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "sizes differ";
  for (size_t i = 0; i < actual.size(); ++i) {
    const double want = expected[i];
    if (actual[i] == want || (std::isnan(actual[i]) && std::isnan(want))) continue;
    if (std::isfinite(want) && std::abs(actual[i] - want) <= tolerance * (1 + std::abs(want))) continue;
    return testing::AssertionFailure() << "element " << i << " is " << actual[i] << ", not " << want;
  }
  return testing::AssertionSuccess();
}

// What `compute` gives, a list of arrays, after checking that it has the same bits on one thread and on three.
template <typename Compute>
std::vector<Floats> OnAnyThreads(const Compute& compute) {
  SetThreadCount(3);
  const std::vector<Floats> threaded = compute();
  SetThreadCount(1);
  const std::vector<Floats> alone = compute();
  for (size_t i = 0; i < alone.size(); ++i) {
    if (alone[i].empty()) continue;
    EXPECT_EQ(std::memcmp(alone[i].data(), threaded[i].data(), alone[i].size() * sizeof(float)), 0) << "result " << i;
  }
  return alone;
}

}  // namespace ontrain::kernels
