#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/primitives.h"
#include "kernels/work.h"

namespace ontrain::kernels {

// Normalises each column by its statistics over all rows, and clamps the result.
struct BatchNorm {
  Rows rows;
  float epsilon = 0;
  Bounds bounds;

  [[nodiscard]] int64_t WorkspaceBytes() const;

  // `mean` and the biased `variance` may be null.
  void Forward(const float* x, const float* scale, const float* bias, float* y, float* mean, float* variance,
               std::byte* workspace) const;

  // `dscale` and `dbias` may be null. dx may be dy.
  void Backward(const float* dy, const float* x, const float* scale, const float* bias, const float* mean,
                const float* variance, float* dx, float* dscale, float* dbias, std::byte* workspace) const;
};

}  // namespace ontrain::kernels
