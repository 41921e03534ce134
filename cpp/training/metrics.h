#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "training/values.h"

// Metrics, as scikit-learn computes them. docs/training.md lists them.
namespace ontrain {

struct MetricValue {
  std::string name;
  // None for "confusion", and where the data leave it undefined.
  std::optional<double> value{};
  // Of "confusion": a row for each true class, and a column for each predicted one.
  std::vector<std::vector<int64_t>> matrix{};
};

// `observations` are those of EvaluationSums for these metrics, one batch's after another.
std::vector<MetricValue> ComputeMetrics(const Names& metrics, const Feeds& observations);

}  // namespace ontrain
