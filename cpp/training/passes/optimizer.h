#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/tensor.h"
#include "training/options.h"
#include "training/state/training_state.h"

namespace ontrain::training {

struct Update {
  const std::string* name = nullptr;
  StateTensor* parameter = nullptr;
  const Tensor* gradient = nullptr;
};

// For each parameter.
size_t MomentCount(const OptimizerOptions& options);

// Clips and applies the gradients. It fails before it changes a weight: with kNonFinite on a non-finite gradient, or
// in allocating the first moments.
void ApplyUpdates(const OptimizerOptions& options, double rate, std::span<const Update> updates);

}  // namespace ontrain::training
