#pragma once

#include <cstdint>

#include "kernels/gemm/matrix.h"
#include "kernels/gemm/tile.h"

// Copies of blocks, in the layouts that tiles read fastest. Sources may be read up to a vector past their end.
namespace ontrain::kernels::gemm {

// A stride for rows of `columns` in scratch space. It leaves a vector to spare, and spreads rows over the cache's sets.
constexpr int64_t PaddedStride(int64_t columns) { return (RoundUp(columns + 3, 4) | 4); }

Panels PackPanels(const Matrix& source, int depth, int columns, float* panels);

// Writes the transpose of `source` [rows, columns], whose rows are dense.
void TransposeBlock(const Matrix& source, int64_t rows, int64_t columns, float* target, int64_t target_stride);

}  // namespace ontrain::kernels::gemm
