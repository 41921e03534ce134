#include "kernels/simd.h"

namespace ontrain::simd {

const int32_t kOpaqueZero = 0;

}  // namespace ontrain::simd
