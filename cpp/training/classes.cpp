#include "training/classes.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "base/error.h"

namespace ontrain::training {
namespace {

constexpr const char* kNamePrefix = "ontrain.class.";
constexpr const char* kMultiLabel = "ontrain.multi_label";

std::vector<double> Probabilities(const Classifier& classifier, std::span<const float> scores) {
  std::vector<double> values(scores.begin(), scores.end());
  if (classifier.holds == Scores::kProbabilities) return values;
  if (classifier.is_multi_label || values.size() == 1) {
    for (double& value : values) value = 1 / (1 + std::exp(-value));
    return values;
  }
  const double largest = std::ranges::max(values);
  double sum = 0;
  for (double& value : values) sum += value = std::exp(value - largest);
  for (double& value : values) value /= sum;
  return values;
}

// A single score is that of the second of two classes.
bool IsOneOfTwo(const Names& names, int64_t scores) { return scores == 1 && names.size() == 2; }

}  // namespace

bool NamesAllClasses(const Names& names, const onnx::ValueInfo& output) {
  const auto fits = [&](const onnx::Dimension& dim) {
    return dim.size == std::ssize(names) || IsOneOfTwo(names, dim.size);
  };
  return !names.empty() && output.dims && output.dims->size() > 1 &&
         (fits(output.dims->back()) || fits((*output.dims)[1]));
}

Classes RecordedClasses(const onnx::Model& model) {
  Classes classes{{}, onnx::FindMetadata(model.metadata, kMultiLabel) != nullptr};
  for (const auto& [key, value] : model.metadata) {
    if (key == Text(kNamePrefix, classes.names.size())) classes.names.push_back(value);
  }
  return classes;
}

void RecordClasses(const Classes& classes, onnx::Model& model) {
  std::erase_if(model.metadata, [](const onnx::Metadata& entry) {
    return entry.key.starts_with(kNamePrefix) || entry.key == kMultiLabel;
  });
  for (size_t i = 0; i < classes.names.size(); ++i) model.metadata.push_back({Text(kNamePrefix, i), classes.names[i]});
  if (classes.is_multi_label) model.metadata.push_back({kMultiLabel, "true"});
}

Classification Rank(const Classifier& classifier, const Tensor& scores, const Names& names) {
  const Shape& shape = scores.shape();
  const int64_t classes = Product(shape, std::min(scores.rank(), 1), scores.rank());
  const bool has_one_axis = scores.rank() == 1 || (scores.rank() > 1 && shape[1] == classes);
  if (scores.type() != DataType::kFloat32 || !has_one_axis || classes == 0) {
    Fail(ErrorCode::kInvalidArgument, "classify needs scores [examples, classes], but the output \"", classifier.output,
         "\" is ", NameOf(scores.type()), " ", shape, ". Use predict for it.");
  }
  Classification ranked(static_cast<size_t>(shape[0]));
  for (size_t row = 0; row < ranked.size(); ++row) {
    std::vector<double> probabilities =
        Probabilities(classifier, scores.values<float>().subspan(row * classes, classes));
    if (IsOneOfTwo(names, classes)) probabilities.insert(probabilities.begin(), 1 - probabilities[0]);
    for (const double score : probabilities) {
      if (std::isnan(score))
        Fail(ErrorCode::kNonFinite, "The output \"", classifier.output, "\" has NaN for example ", row, ".");
      const size_t index = ranked[row].size();
      ranked[row].push_back(
          {index < names.size() && names.size() <= probabilities.size() ? names[index] : Text(index), score});
    }
    std::ranges::stable_sort(ranked[row], std::greater(), &ClassScore::score);
  }
  return ranked;
}

}  // namespace ontrain::training
