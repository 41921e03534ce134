#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/work.h"

namespace ontrain::kernels {

// Normalises each row. Without `centered`, the mean is taken to be zero.
struct LayerNorm {
  Rows rows;
  bool centered = true;

  // `bias`, `means` and `inverse_deviations` may be null.
  void Forward(const float* x, const float* scale, const float* bias, float epsilon, float* y, float* means,
               float* inverse_deviations) const;

  // Needed only for `dscale` and `dbias`, which may be null. dx may be dy.
  [[nodiscard]] int64_t BackwardWorkspaceBytes() const;
  void Backward(const float* dy, const float* x, const float* scale, const float* means,
                const float* inverse_deviations, float* dx, float* dscale, float* dbias, std::byte* workspace) const;
};

}  // namespace ontrain::kernels
