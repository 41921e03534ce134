#pragma once

#include <cstdint>
#include <optional>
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

  // [examples].
  [[nodiscard]] std::string sample_weights() const { return Text("sample weights ", loss); }

  // Tells the loss, and any part of it, from all others.
  std::string loss;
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
  // A label below 0 counts as 0, and one past the classes is ignored.
  bool clamps = false;
  // If the floats are a teacher's logits, their shape. `shape` is then that of the predictions.
  std::optional<Shape> teacher_shape{};
  // With sample weights: how many there are, and the distance between two examples in `shape`.
  std::optional<int64_t> examples{};
  int64_t example_stride = 1;
};

// Each is null where the loss or the batch has none.
struct TargetFeeds {
  const Tensor* target = nullptr;
  const Tensor* mask = nullptr;
  const Tensor* sample_weights = nullptr;
};

Targets ReadTargets(const LossOptions& loss, const TargetLayout& layout, const TargetFeeds& feeds);

// No fewer than the labels that a causal loss counts, and rounded up so that few numbers occur.
int64_t RowsToPick(const LossOptions& loss, const Tensor& target, const Tensor* mask);

bool EqualButForUnitAxes(Shape a, Shape b);

}  // namespace ontrain::training
