#pragma once

#include <cstdint>
#include <string>

#include "base/tensor.h"
#include "base/text.h"
#include "training/losses/objective.h"
#include "training/options.h"

// Checks, counts and lays out the targets of the losses in losses.h.
namespace ontrain::training {

// Stands in for a probability that does not count. It is not the loss's `ignore_index`, which may be 0 or 1.
inline constexpr float kIgnoredProbability = -100;

// The names of the arguments that one loss's targets go in.
struct TargetArguments {
  // Floats, in the layout's shape.
  [[nodiscard]] std::string values() const { return Text("values ", loss); }
  // Or else int64 [rows], all in range, with float [rows] that are 1 where the label counts and otherwise 0.
  [[nodiscard]] std::string labels() const { return Text("labels ", loss); }
  [[nodiscard]] std::string kept() const { return Text("kept ", loss); }
  // With picked rows: int64 [rows], which they are.
  [[nodiscard]] std::string rows() const { return Text("rows ", loss); }

  size_t loss = 0;
};

// What a compiled loss expects.
struct TargetLayout {
  // Class indices; otherwise floats, one for each element of the output.
  bool indices = false;
  Shape shape;
  int64_t classes = 0;
  // What a mean over floats divides by, and what accuracy is a share of.
  int64_t count = 0;
  int64_t predictions = 0;
  // If not zero, only so many rows of logits are computed: those that count, and padding.
  int64_t picked_rows = 0;
  // Each position is scored against the label of the next one.
  bool shifts = false;
  // If the floats are probabilities, the distance between two of one prediction: of `classes`, or else one, for each.
  int64_t probability_stride = 0;
  TargetArguments arguments{};
};

// `target` is null for a loss that the model computes. `mask` is the attention mask, if there is one.
Targets ReadTargets(const LossOptions& loss, const TargetLayout& layout, const Tensor* target, const Tensor* mask);

// No fewer than the labels that a causal loss counts, and rounded up so that few numbers occur.
int64_t RowsToPick(const LossOptions& loss, const Tensor& target, const Tensor* mask);

bool EqualButForUnitAxes(Shape a, Shape b);

}  // namespace ontrain::training
