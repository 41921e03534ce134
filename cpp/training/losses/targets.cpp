#include "training/losses/targets.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "training/spec/settings.h"

namespace ontrain::training {
namespace {

// Gives each element of a layout the weight of its example.
class ExampleWeights {
 public:
  ExampleWeights(const LossOptions& loss, const TargetLayout& layout, const Tensor* given)
      : stride_(layout.example_stride) {
    if (!layout.examples) return;
    const Shape shape = {*layout.examples};
    if (!given->has_data() || !EqualButForUnitAxes(given->shape(), shape)) {
      Fail(ErrorCode::kInvalidArgument, "The sampleWeight \"", loss.sample_weight, "\" has the shape ", given->shape(),
           ", but needs one number for each example: ", shape, ".");
    }
    values_ = given->ToFloats();
    for (const float weight : values_) RequireRange("A sample weight", weight, Range::kNotNegative);
  }

  [[nodiscard]] double At(int64_t element) const {
    return values_.empty() ? 1 : values_[element / stride_ % std::ssize(values_)];
  }
  [[nodiscard]] Tensor ToTensor() const { return Tensor::FromFloats({std::ssize(values_)}, values_); }

 private:
  int64_t stride_;
  std::vector<float> values_;
};

std::vector<int64_t> ReadLabels(const LossOptions& loss, const Tensor& target) {
  if (target.type() == DataType::kFloat32) {
    for (const float label : target.values<float>()) {
      if (label == std::floor(label)) continue;
      Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target, "\" has the shape of class indices, but holds ",
           label, ". Soft targets need the shape of the output.");
    }
  }
  return target.ToInts();
}

// Each position predicts the next one's label, if neither is masked.
void ShiftLabels(const LossOptions& loss, const Shape& shape, const Tensor* mask, std::vector<int64_t>& labels) {
  if (labels.empty()) return;
  const auto length = static_cast<size_t>(shape.back());
  const size_t rows = labels.size() / length;
  const std::vector<int64_t> kept = mask != nullptr ? mask->ToInts() : std::vector<int64_t>();
  // With a past, the mask begins before the labels do.
  const size_t width = mask != nullptr && mask->rank() > 0 ? static_cast<size_t>(mask->shape().back()) : 0;
  if (mask != nullptr && (width < length || kept.size() != rows * width)) {
    Fail(ErrorCode::kInvalidArgument, "The attention_mask has the shape ", mask->shape(), ", but the target \"",
         loss.target, "\" has ", shape, ".");
  }
  for (size_t i = 0; i < labels.size(); ++i) {
    const size_t at = (((i / length) + 1) * width) - length + (i % length);
    const bool counts = (i + 1) % length != 0 && (mask == nullptr || (kept[at] != 0 && kept[at + 1] != 0));
    labels[i] = counts ? labels[i + 1] : loss.ignore_index;
  }
}

void LayOutLabels(const LossOptions& loss, const TargetLayout& layout, const std::vector<int64_t>& labels,
                  const ExampleWeights& weights, Targets& targets) {
  const bool picks = layout.picked_rows > 0;
  const Shape shape = {picks ? layout.picked_rows : std::ssize(labels)};
  const Tensor classes = Tensor::Zeros(DataType::kInt64, shape);
  const Tensor kept = Tensor::Zeros(DataType::kFloat32, shape);
  const Tensor rows = picks ? Tensor::Zeros(DataType::kInt64, shape) : Tensor();
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    const int64_t label = layout.clamps ? std::max<int64_t>(labels[i], 0) : labels[i];
    if (label == loss.ignore_index || (layout.clamps && label >= layout.classes)) continue;
    if (label < 0 || label >= layout.classes) {
      Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target, "\" has the label ", label,
           ", which is out of range: the model has ", layout.classes, " classes, 0 to ", layout.classes - 1, ", and ",
           loss.ignore_index, " is ignored.");
    }
    const int64_t row = picks ? targets.predictions : i;
    classes.data<int64_t>()[row] = label;
    kept.data<float>()[row] = 1;
    if (picks) rows.data<int64_t>()[row] = i;
    ++targets.predictions;
    targets.count += weights.At(i) * (loss.class_weights.empty() ? 1 : loss.class_weights[label]);
  }
  if (loss.per_sample) targets.count = static_cast<double>(layout.count);
  targets.arguments = {{layout.arguments.labels(), classes}, {layout.arguments.kept(), kept}};
  if (picks) targets.arguments.push_back({layout.arguments.rows(), rows});
}

// Checks the probabilities, and gives the number of predictions that they leave out.
int64_t CountIgnored(const LossOptions& loss, const TargetLayout& layout, std::span<const float> values) {
  // Room for the rounding of a mixture. NaN passes, to be reported like any other that reaches the loss.
  constexpr float kSlack = 1e-4F;
  const auto is_outside = [](float value) { return value < -kSlack || value > 1 + kSlack; };
  if (std::none_of(values.begin(), values.end(), is_outside)) return 0;

  const int64_t classes = std::max<int64_t>(layout.classes, 1);
  int64_t ignored = 0;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_ignored = values[i] == kIgnoredProbability;
    if (!is_ignored && is_outside(values[i])) {
      Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target, "\" holds ", values[i],
           ", but the loss takes probabilities. Scale it to lie from 0 to 1, and use -100 for what is to be ignored.");
    }
    const int64_t first_class = i - (i / layout.probability_stride % classes * layout.probability_stride);
    if (is_ignored != (values[first_class] == kIgnoredProbability)) {
      Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target,
           "\" has -100 for only some classes of a prediction. To ignore one, give -100 for all of them.");
    }
    ignored += is_ignored ? 1 : 0;
  }
  return ignored / classes;
}

Tensor AsFloats(const Tensor& target, const Shape& shape) {
  return target.type() == DataType::kFloat32 ? target.Reshaped(shape) : Tensor::FromFloats(shape, target.ToFloats());
}

// A teacher's predictions count where the mask, if it has their shape, keeps them.
void LayOutTeacher(const TargetLayout& layout, const TargetFeeds& feeds, const ExampleWeights& weights,
                   Targets& targets) {
  const bool is_masked = feeds.mask != nullptr && feeds.mask->shape() == layout.shape;
  std::vector<float> kept = is_masked ? feeds.mask->ToFloats() : std::vector<float>(ElementCount(layout.shape), 1);
  for (int64_t i = 0; i < std::ssize(kept); ++i) targets.count += weights.At(i) * kept[i];
  targets.arguments = {{layout.arguments.values(), AsFloats(*feeds.target, *layout.teacher_shape)},
                       {layout.arguments.kept(), Tensor::FromFloats(layout.shape, kept)}};
}

// `target` may be null.
void LayOutValues(const LossOptions& loss, const TargetLayout& layout, const Tensor* target,
                  const ExampleWeights& weights, Targets& targets) {
  targets.count = static_cast<double>(layout.count);
  targets.predictions = layout.predictions;
  std::span<const float> probabilities;
  if (target != nullptr) {
    const Tensor values = AsFloats(*target, layout.shape);
    targets.arguments.push_back({layout.arguments.values(), values});
    if (layout.probability_stride > 0) {
      probabilities = values.values<float>();
      targets.predictions -= CountIgnored(loss, layout, probabilities);
      if (!loss.per_sample) targets.count = static_cast<double>(targets.predictions);
    }
  }
  if (!layout.examples) return;
  double total = 0;
  double counted = 0;
  for (int64_t i = 0, size = ElementCount(layout.shape); i < size; ++i) {
    if (!probabilities.empty() && probabilities[i] == kIgnoredProbability) continue;
    total += weights.At(i);
    counted += 1;
  }
  targets.count *= total / std::max(counted, 1.0);
}

}  // namespace

Targets ReadTargets(const LossOptions& loss, const TargetLayout& layout, const TargetFeeds& feeds) {
  if (feeds.target != nullptr && !feeds.target->has_data()) {
    Fail(ErrorCode::kInvalidArgument, "The target \"", loss.target, "\" has no data.");
  }
  Targets targets;
  const ExampleWeights weights(loss, layout, feeds.sample_weights);
  if (layout.indices) {
    std::vector<int64_t> labels = ReadLabels(loss, *feeds.target);
    if (layout.shifts) ShiftLabels(loss, layout.shape, feeds.mask, labels);
    LayOutLabels(loss, layout, labels, weights, targets);
  } else if (layout.teacher_shape) {
    LayOutTeacher(layout, feeds, weights, targets);
  } else {
    LayOutValues(loss, layout, feeds.target, weights, targets);
  }
  if (layout.examples) targets.arguments.push_back({layout.arguments.sample_weights(), weights.ToTensor()});
  return targets;
}

int64_t RowsToPick(const LossOptions& loss, const Tensor& target, const Tensor* mask) {
  constexpr int64_t kStep = 32;
  if (!target.has_data()) return target.size();
  const std::vector<int64_t> labels = target.ToInts();
  const bool masked = mask != nullptr && mask->has_data() && mask->size() == target.size();
  const std::vector<int64_t> kept = masked ? mask->ToInts() : std::vector<int64_t>();
  int64_t count = 0;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] != loss.ignore_index && (!masked || kept[i] != 0)) ++count;
  }
  return std::min(RoundUp(std::max<int64_t>(count, 1), kStep), target.size());
}

bool EqualButForUnitAxes(Shape a, Shape b) {
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

}  // namespace ontrain::training
