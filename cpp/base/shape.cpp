#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/limits.h"

namespace ontrain {

int64_t ElementCount(const Shape& shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    if (dim < 0) Fail(ErrorCode::kInvalidArgument, "The shape ", shape, " has a negative dimension.");
    empty = empty || dim == 0;
    count *= std::clamp<int64_t>(dim, 1, limits::kTensorElements + 1);
    if (count > limits::kTensorElements) {
      Fail(ErrorCode::kUnsupported, "The shape ", shape, " is past the limit of ", limits::kTensorElements,
           " elements in one tensor. If it grows with the batch, use a smaller batchSize, and accumulate.");
    }
  }
  return empty ? 0 : count;
}

int64_t Product(const Shape& shape, int begin, int end) {
  int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) product *= shape[axis];
  return product;
}

Shape ContiguousStrides(const Shape& shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool IsContiguous(const Shape& shape, const Shape& strides) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return true;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  const size_t lead = result.size() - shorter.size();
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& dim = result[lead + axis];
    if (dim == 1) {
      dim = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != dim) {
      Fail(ErrorCode::kInvalidArgument, "The shapes ", a, " and ", b, " do not broadcast.");
    }
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    Fail(ErrorCode::kInvalidArgument, "Axis ", axis, " is outside a tensor of rank ", rank, ".");
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape Iota(int64_t count) {
  Shape values(static_cast<size_t>(count));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Shape Permute(const Shape& values, const Shape& permutation) {
  Shape result(permutation.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = values[static_cast<size_t>(permutation[i])];
  return result;
}

Shape InversePermutation(const Shape& permutation) {
  Shape inverse(permutation.size());
  for (size_t i = 0; i < inverse.size(); ++i) inverse[static_cast<size_t>(permutation[i])] = static_cast<int64_t>(i);
  return inverse;
}

std::optional<Shape> ReshapedStrides(const Shape& shape, const Shape& strides, const Shape& target) {
  Shape result = ContiguousStrides(target);
  if (IsContiguous(shape, strides)) return result;
  // From the inside out, target axes divide up each run of source axes that is evenly spaced in memory.
  size_t source = shape.size();
  int64_t left = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (left % target[axis] != 0) {
      --source;
      if (shape[source] == 1) continue;
      if (left == 1) {
        stride = strides[source];
      } else if (strides[source] != stride * left) {
        return std::nullopt;
      }
      left *= shape[source];
    }
    result[axis] = stride;
    stride *= target[axis];
    left /= target[axis];
  }
  return result;
}

}  // namespace ontrain
