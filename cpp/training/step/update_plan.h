#pragma once

#include <optional>
#include <vector>

#include "graph/plan.h"
#include "training/spec/training_spec.h"

namespace ontrain::training {

// The plan's arguments: for each parameter a row of OptimizerRule::coefficients and, with `ema`, the share that its new
// value gets in its average; and the weight of the proximal term.
inline constexpr const char* kCoefficients = "coefficients";
inline constexpr const char* kAverageShares = "average shares";
inline constexpr const char* kProximal = "proximal";
// KernelTiming::origin of its kernels.
inline constexpr const char* kOptimizerOrigin = "the optimizer";

// What a parameter's gradient is the sum of.
struct GradientForm {
  std::string parameter;
  bool dense = false;
  // The size of a RowGradient.
  std::optional<int64_t> rows{};
};

// All that an update's plan depends on, beside the spec.
struct UpdateForm {
  // Puts the gradients, which come in flat-buffer order, in that of the plan's arguments.
  UpdateForm(const OptimizerSpec& optimizer, std::vector<GradientForm> all, bool is_proximal);

  // At least one. The first `whole` parameters are updated whole, and the others only in the rows that have a gradient.
  std::vector<GradientForm> gradients;
  size_t whole = 0;
  bool proximal = false;
};

// The gradients that a plan computes, in flat-buffer order.
std::vector<GradientForm> GradientsOf(const Plan& plan);

// Clips, checks and applies the gradients. A run fails with kNonFinite, before it writes anything, if one is not
// finite.
Plan CompileUpdate(const TrainingSpec& spec, const UpdateForm& form, PlanLimits limits);

}  // namespace ontrain::training
