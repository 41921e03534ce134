#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "training/losses/targets.h"
#include "training/options.h"
#include "training/passes/draft.h"

namespace ontrain::training {

struct LossRequest {
  const LossOptions& options;
  // The model's, and its name.
  Value output;
  const std::string& output_name;
  // Null where only shapes matter and the caller gave none: then the usual one is assumed.
  const Shape* target_shape = nullptr;
  int64_t batch_size = 1;
  // For a causal loss, RowsToPick; zero if all the logits are wanted anyway.
  int64_t picked_rows = 0;
  bool gradient = false;
  bool accuracy = false;
};

struct LossTerm {
  TargetLayout layout;
  // Of rank 0: the sum over the targets, times the scale.
  Value sum;
  // Of rank 0, if accuracy was asked for and the loss has one: the number of right predictions.
  Value correct{};
  // Gradients that the forward half must compute, so that what they come from is not held meanwhile.
  std::vector<Value> early{};
};

// Adds the loss's extra inputs (see Targets) and, for a gradient, its seeds.
LossTerm AddLoss(Draft& draft, const LossRequest& request);

bool HasAccuracy(LossType type);

// For AddLoss.
LossTerm AddCrossEntropy(Draft& draft, const LossRequest& request, Value scale);
int ClassAxis(const LossRequest& request);
// [classes], or a scalar 1.
Value ClassWeights(const LossRequest& request, int64_t classes);
[[noreturn]] void FailOnTargetShape(const LossRequest& request, const std::string& expected);

}  // namespace ontrain::training
