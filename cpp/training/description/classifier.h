#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "training/description/survey.h"
#include "training/options.h"

// Where a model's features end and its classifier begins.
namespace ontrain::training {

struct FeatureChoice {
  std::string value;
  // Empty, or a warning.
  std::string doubt{};
  // Where the model picks one position after its classifier.
  Pooling pool = Pooling::kDefault;
  // The name of the classifier's matrix, if there is no doubt of one.
  std::string classifier{};
};

// What a new head reads by default: the input of the classifier behind the main output, or else that output. A doubt
// names the `option`.
FeatureChoice FindFeatures(const Survey& survey, const char* option = "head");

// How the layers around a value lay its features out.
struct FeatureLayout {
  // On axis 1, rather than on the last.
  bool channels_first = false;
  // 0 if the layer's weights do not tell.
  int64_t count = 0;
};
// By a layer that reads the value, and by the last one before it.
std::optional<FeatureLayout> LayoutForReader(const Survey& survey, const std::string& value);
std::optional<FeatureLayout> LayoutFromProducer(const Survey& survey, std::string value);

// The float values that outputs such as an ArgMax or a threshold decide on.
Names ScoresBehindDecisions(const onnx::Graph& graph);

}  // namespace ontrain::training
