#pragma once

#include "base/names.h"
#include "graph/graph.h"

// What an evaluation notes down for metrics. All are floats, and most are matrices with a row for each prediction.
namespace ontrain::training {

namespace observed {
// A class in one column, or with binary targets 0 or 1 in a column for each. A true label below zero is ignored.
inline constexpr const char* kPredictedLabels = "predicted labels";
inline constexpr const char* kTrueLabels = "true labels";
inline constexpr const char* kLogits = "logits";
// Scalars. The first is how many values a label can have, and the second a sum over the predictions.
inline constexpr const char* kClasses = "classes";
inline constexpr const char* kLogLoss = "log loss";
// One number for each pair of answers: by how much the model prefers the chosen one.
inline constexpr const char* kMargins = "margins";
// Of a regression.
inline constexpr const char* kPredictedValues = "predicted values";
inline constexpr const char* kTrueValues = "true values";
}  // namespace observed

// Those that some metrics need.
struct WantedObservations {
  // The two kinds of label, and the number of classes.
  bool labels = false;
  bool logits = false;
  bool log_loss = false;
  bool values = false;
  bool margins = false;
};

// Fails on a name that is no metric.
WantedObservations ObservationsFor(const Names& metrics);

// A name may come again, for further rows.
struct Observation {
  const char* name;
  Value value;
};

}  // namespace ontrain::training
