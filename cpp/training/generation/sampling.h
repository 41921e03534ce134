#pragma once

#include <cstdint>
#include <span>

#include "training/generation.h"

namespace ontrain::training {

// `random` is uniform in [0, 1). Fails with kNonFinite unless the logits give probabilities.
int64_t PickToken(std::span<const float> logits, const GenerateOptions& options, double random);

}  // namespace ontrain::training
