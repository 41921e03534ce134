#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ontrain {

// Dimensions; also strides (in elements), lists of axes and permutations.
using Shape = std::vector<int64_t>;

// Fails on a negative dimension, and past limits::kTensorElements. Zero dimensions do not excuse the others.
int64_t ElementCount(const Shape& shape);
// The product of dimensions [begin, end) of a shape that has passed ElementCount.
int64_t Product(const Shape& shape, int begin, int end);

Shape ContiguousStrides(const Shape& shape);
bool IsContiguous(const Shape& shape, const Shape& strides);

// NumPy's rule. Fails when the shapes do not broadcast.
Shape BroadcastShapes(const Shape& a, const Shape& b);
// Counts a negative axis from the end. Fails when it is outside the rank.
int NormalizeAxis(int64_t axis, int rank);

// 0, 1, ..., count - 1.
Shape Iota(int64_t count);
// values[permutation[0]], values[permutation[1]], ...
Shape Permute(const Shape& values, const Shape& permutation);
Shape InversePermutation(const Shape& permutation);

// The strides with which `target` walks the same elements in the same order, if there are any.
std::optional<Shape> ReshapedStrides(const Shape& shape, const Shape& strides, const Shape& target);

constexpr int64_t DivideRoundingUp(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t RoundUp(int64_t value, int64_t multiple) { return DivideRoundingUp(value, multiple) * multiple; }

}  // namespace ontrain
