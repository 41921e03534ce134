#pragma once

#include <vector>

#include "graph/plan.h"
#include "training/spec/training_spec.h"

namespace ontrain::training {

// The plan's arguments: for each parameter a row of OptimizerRule::coefficients and, with `ema`, the share that its new
// value gets in its average. That average is bound as one more moment.
inline constexpr const char* kCoefficients = "coefficients";
inline constexpr const char* kAverageShares = "average shares";
// KernelTiming::origin of its kernels.
inline constexpr const char* kOptimizerOrigin = "the optimizer";

// Clips, checks and applies the gradients of these parameters: at least one, in flat-buffer order. A run fails with
// kNonFinite, before it writes anything, if a gradient is not finite.
Plan CompileUpdate(const TrainingSpec& spec, const Names& parameters, std::vector<Op> lacked_primitives);

}  // namespace ontrain::training
