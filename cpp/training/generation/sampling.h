#pragma once

#include <cstdint>
#include <span>

#include "training/generation.h"

namespace ontrain::training {

// As Hugging Face does it: once for each of the `tokens`, however often it comes.
void PenalizeRepetition(std::span<float> logits, std::span<const int64_t> tokens, double penalty);

// `random` is uniform in [0, 1). Fails with kNonFinite unless the logits give probabilities.
int64_t PickToken(std::span<const float> logits, const GenerateOptions& options, double random);

}  // namespace ontrain::training
