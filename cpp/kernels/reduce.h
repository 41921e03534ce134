#pragma once

#include <cstddef>
#include <cstdint>

#include "base/tensor.h"
#include "graph/primitives.h"
#include "kernels/work.h"

namespace ontrain::kernels {

// [outer, length, inner] to [outer, inner], as a tree of short blocks, so that rounding errors stay small.
int64_t ReduceWorkspaceBytes(DataType type, AxisSplit shape);
void Reduce(Reducer reducer, DataType type, AxisSplit shape, const std::byte* x, std::byte* y, std::byte* workspace);

void CumulativeSum(DataType type, AxisSplit shape, const std::byte* x, std::byte* y);

// The positions of each row's k best, best first.
void TopPositions(DataType type, Rows rows, int k, bool largest, const std::byte* x, int64_t* positions);

}  // namespace ontrain::kernels
