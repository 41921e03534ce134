#pragma once

#include <optional>

#include "graph/graph.h"

// Looking behind a model's output, at the last thing that was done to it.
namespace ontrain::training {

struct SoftmaxLogits {
  // In the output's shape.
  Value logits;
  // The axis of the output that was normalised, where one still is.
  std::optional<int> axis;
};

// It looks through reshapes and transposes.
std::optional<SoftmaxLogits> BehindSoftmax(Value output);
// These two are for any probabilities. Where the graph shows how those were made, they are exact also for one that
// rounds to 0 or 1.
SoftmaxLogits LogitsOfProbabilities(Value output);
// log(p / (1 - p))
Value LogOdds(Value output);

// All axes but the last.
Shape LeadingShape(Value x);
// [all other axes, last axis].
Value AsMatrix(Value x);
// [rows]: the column with the highest score in each.
Value BestClasses(Value rows);

}  // namespace ontrain::training
