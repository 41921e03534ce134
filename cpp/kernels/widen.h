#pragma once

#include <cstdint>

#include "base/tensor.h"

namespace ontrain::kernels {

// From float16 or bfloat16, on the calling thread. It may read a vector past the end.
void Widen(DataType type, const uint16_t* halves, float* y, int count);

}  // namespace ontrain::kernels
