#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/tensor.h"
#include "graph/primitives.h"
#include "kernels/work.h"

// `table` is the shape of the indexed tensor. Indices must lie in [-table.length, table.length).
namespace ontrain::kernels {

// y is [outer, indices, inner], and float32 where x is halves.
void Gather(DataType type, AxisSplit table, std::span<const int64_t> indices, const std::byte* x, std::byte* y);

// Applies updates [outer, indices, inner] to y, in the order of the indices.
void Scatter(ScatterMode mode, DataType type, AxisSplit table, std::span<const int64_t> indices,
             const std::byte* updates, std::byte* y);

}  // namespace ontrain::kernels
