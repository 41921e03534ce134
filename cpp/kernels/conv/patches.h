#pragma once

#include <cstdint>

#include "kernels/convolution.h"
#include "kernels/gemm/matrix.h"

namespace ontrain::kernels::conv {

// Copies a block of one group's patch matrix, which has a row for each output pixel and a column for each tap and,
// within a tap, each input channel. Rows get a gemm::PaddedStride.
gemm::Matrix CopyPatches(const ConvShape& shape, const float* x, int64_t group, gemm::Range pixels, gemm::Range columns,
                         float* scratch);

}  // namespace ontrain::kernels::conv
