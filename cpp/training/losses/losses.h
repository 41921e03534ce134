#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "training/losses/objective.h"
#include "training/losses/targets.h"
#include "training/options.h"
#include "training/spec/settings.h"

// The losses that compare one output of the model with one target.
namespace ontrain::training {

// What a loss compares its output with.
enum class TargetKind : uint8_t {
  // The model computes the loss itself.
  kNone,
  // A number for each element of the output.
  kValues,
  // A probability for each element of the output, which is its logit.
  kBinary,
  // Class indices, or probabilities in the output's shape.
  kClasses,
  // Token ids, each of which the position before it predicts.
  kNextTokens,
};

struct LossRequest;
struct LossGraph;

// One kind of loss.
struct LossRule {
  [[nodiscard]] bool has_classes() const {
    return targets == TargetKind::kClasses || targets == TargetKind::kNextTokens;
  }
  [[nodiscard]] bool has_accuracy() const { return has_classes() || targets == TargetKind::kBinary; }

  const char* name;
  TargetKind targets;
  std::vector<Setting> settings;
  // Adds the loss to the draft, with the arguments that its targets go in and, for a gradient, its seeds.
  LossGraph (*add)(Draft& draft, const LossRequest& request);
};

std::span<const LossRule> LossRules();

// A loss with its checked options, among whose `settings` are all of the rule's.
struct Loss {
  [[nodiscard]] const std::string& OutputIn(const onnx::Model& model) const;
  // The value that it reads: the output, or what the output was rounded from.
  [[nodiscard]] const std::string& ScoredIn(const onnx::Model& model) const {
    return unrounded_output.empty() ? OutputIn(model) : unrounded_output;
  }
  // Equal exactly when the losses are. Saved runs hold this text.
  [[nodiscard]] std::string Describe() const;

  const LossRule* rule = nullptr;
  LossOptions options;
  // These two are found in the model.
  Scores takes = Scores::kLogits;
  std::string unrounded_output{};
};

struct LossRequest {
  const Loss& loss;
  // The value of the model that is scored, and its name.
  Value output;
  const std::string& output_name;
  // The term's LossScale.
  Value scale;
  TargetArguments arguments;
  // Null where only shapes matter and the caller gave no target: then the usual shape is assumed.
  const Shape* target_shape = nullptr;
  int64_t batch_size = 1;
  // For next tokens, RowsToPick; zero if all the logits are wanted anyway.
  int64_t picked_rows = 0;
  bool gradient = false;
  bool accuracy = false;
  WantedObservations wanted{};
};

struct LossGraph {
  TargetLayout layout;
  // As in LossTerm.
  Value sum;
  Value correct{};
  std::vector<Observation> observations{};
};

// For the rules.
LossGraph AddCrossEntropy(Draft& draft, const LossRequest& request);
int ClassAxis(const LossRequest& request);
// Which of these target probabilities count.
Value IsCounted(Value probabilities);
// Notes both labels, as matrices, with the true one ignored where it is not `counted`.
void ObserveLabels(LossGraph& term, Value predicted, Value actual, Value counted, int64_t classes);
// [classes], or a scalar 1.
Value ClassWeights(const LossRequest& request, int64_t classes);
[[noreturn]] void FailOnTargetShape(const LossRequest& request, const std::string& expected);

}  // namespace ontrain::training
