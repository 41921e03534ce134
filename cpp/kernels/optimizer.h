#pragma once

#include <cstdint>
#include <span>

#include "graph/primitives.h"

// Each function makes one threaded pass over all its tensors, with the same bits on any number of threads.
// Every tensor brings its own settings. Moments below kTinyMoment become zero.
namespace ontrain::kernels {

struct AdamUpdate {
  float* weights = nullptr;
  const float* gradient = nullptr;
  float* first_moment = nullptr;
  float* second_moment = nullptr;
  int64_t size = 0;
  AdamCoefficients coefficients{};
};

// torch.optim.SGD without dampening.
struct SgdUpdate {
  float* weights = nullptr;
  const float* gradient = nullptr;
  // Starts at zero. Null for no momentum.
  float* velocity = nullptr;
  int64_t size = 0;
  SgdCoefficients coefficients{};
  bool nesterov = false;
};

// Gradients are read as gradient * gradient_scale, and are left as they are.
void ApplyAdam(std::span<const AdamUpdate> updates, float gradient_scale);
void ApplySgd(std::span<const SgdUpdate> updates, float gradient_scale);

// Finite exactly when every element is: large values do not overflow it.
double SumOfSquares(std::span<const std::span<const float>> tensors);

}  // namespace ontrain::kernels
