#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "training/losses/objective.h"
#include "training/losses/targets.h"
#include "training/options.h"
#include "training/spec/settings.h"

// The built-in losses, each a row that says what it reads and a function that adds it to a plan.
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
  // Token ids that a decoder predicts, and is fed one position later.
  kDecodedTokens,
  // A position among the output's. One past the end is ignored.
  kPositions,
  // Another model's logits.
  kLogits,
  // Nothing but the parts themselves, which say what belongs together.
  kRanking,
  // Next tokens in each part, of which the first is the preferred one.
  kPreference,
  // Whatever a graph of the caller's reads.
  kExpression,
};

struct LossRequest;
struct LossGraph;

// One kind of loss.
struct LossRule {
  template <typename... Kinds>
  [[nodiscard]] bool Has(Kinds... kinds) const {
    return ((targets == kinds) || ...);
  }
  using enum TargetKind;
  // Whether the feeds have a target for it, beside any parts.
  [[nodiscard]] bool has_target() const { return !Has(kNone, kRanking, kPreference, kExpression); }
  [[nodiscard]] bool has_classes() const { return Has(kClasses, kNextTokens, kDecodedTokens, kPositions); }
  [[nodiscard]] bool has_accuracy() const { return has_classes() || Has(kBinary, kRanking, kPreference); }
  [[nodiscard]] bool takes_logits() const { return has_classes() || Has(kBinary, kLogits, kPreference); }
  [[nodiscard]] bool compares_embeddings() const { return !parts.empty() && targets != kPreference; }
  // Whether an embedding could be what it scores.
  [[nodiscard]] bool takes_features() const { return !takes_logits() && targets != kNone; }

  const char* name;
  TargetKind targets;
  std::vector<Setting> settings;
  // Adds the loss to the draft, with the arguments that its targets go in and, for a gradient, its seeds.
  LossGraph (*add)(Draft& draft, const LossRequest& request);
  // The nested feeds that it applies the model to, in place of the feeds themselves.
  Names parts{};
  // The other examples of the batch are each one's negatives. So it can do without its last part.
  bool couples_examples = false;
};

std::span<const LossRule> LossRules();

// A loss with its checked options, among whose `settings` are all of the rule's.
struct Loss {
  [[nodiscard]] const std::string& OutputIn(const onnx::Model& model) const;
  // The value that it reads: the output, or what the output was rounded from.
  [[nodiscard]] const std::string& ScoredIn(const onnx::Model& model) const {
    return unrounded_output.empty() ? OutputIn(model) : unrounded_output;
  }
  // The parts of the feeds that it applies the model to. "" stands for the feeds themselves.
  [[nodiscard]] Names Parts() const;
  // The other feeds that it reads.
  [[nodiscard]] Names TargetNames() const;
  // Equal exactly when the losses are. Saved runs hold this text.
  [[nodiscard]] std::string Describe() const;

  const LossRule* rule = nullptr;
  LossOptions options;
  // The rest is found in the model.
  Scores takes = Scores::kLogits;
  std::string unrounded_output{};
  // Scored by default, if not the main output.
  std::string usual_output{};
  // The output is an image whose last layer has put the classes last.
  bool has_channels_last = false;
  // Of its target.
  int batch_axis = 0;
};

// The feed of one part, as callers name it.
inline std::string NameInPart(const std::string& part, const std::string& name) {
  return part.empty() ? name : Text(part, ".", name);
}
// Begins the names of a part's inputs in a pass, where they must not be taken for values of the model.
inline std::string PrefixOfPart(const std::string& part) {
  return part.empty() ? "" : Text("ontrain.part ", part, ":");
}

// The model on one part of the feeds.
struct AppliedPart {
  std::string name;
  Value output;
  // Null where only shapes matter and the caller gave no target: then the usual shape is assumed.
  const Shape* target_shape = nullptr;
  // For tokens, RowsToPick; zero if all the logits are wanted anyway.
  int64_t picked_rows = 0;
  // For a preference, the output of the model without its LoRA.
  Value reference{};
};

// As AppliedPart, it is the first of its parts.
struct LossRequest : AppliedPart {
  const Loss& loss;
  const std::string& output_name;
  std::vector<AppliedPart> parts;
  // The term's LossScale.
  Value scale{};
  TargetArguments arguments{};
  bool gradient = false;
  bool accuracy = false;
  WantedObservations wanted{};
};

struct LossGraph {
  TargetLayout layout;
  // As in LossTerm.
  Value sum{};
  Value correct{};
  std::vector<Observation> observations{};
  // If each part has a target of its own.
  std::vector<TargetLayout> part_layouts{};
};

struct ClassScores {
  // In the output's shape.
  Value logits;
  int axis = 0;
  bool from_softmax = false;
};

// For the rules.
LossGraph AddCrossEntropy(Draft& draft, const LossRequest& request);
LossGraph AddDistillation(Draft& draft, const LossRequest& request);
LossGraph AddSquaredError(Draft& draft, const LossRequest& request);
LossGraph AddInBatchNegatives(Draft& draft, const LossRequest& request);
LossGraph AddTriplet(Draft& draft, const LossRequest& request);
LossGraph AddCosine(Draft& draft, const LossRequest& request);
LossGraph AddDpo(Draft& draft, const LossRequest& request);
LossGraph AddExpression(Draft& draft, const LossRequest& request);
// The term for a loss that is a mean over the batch already, so that batches weigh by their size.
LossGraph AddMeanOfBatch(Draft& draft, const LossRequest& request, Value mean, int64_t batch_size);

int ClassAxis(const LossRequest& request);
ClassScores FindScores(const LossRequest& request);
// The weight of each element's example, in the layout's shape, which then expects them. Without any, a scalar 1.
Value SampleWeights(Draft& draft, const LossRequest& request, TargetLayout& layout);
// For accuracy. `is_right` is bool [examples].
void ObserveRanking(const LossRequest& request, Value is_right, LossGraph& term);
// Which of these target probabilities count.
Value IsCounted(Value probabilities);
// Notes both labels, as matrices, with the true one ignored where it is not `counted`.
void ObserveLabels(LossGraph& term, Value predicted, Value actual, Value counted, int64_t classes);
// [classes], or a scalar 1.
Value ClassWeights(const LossRequest& request, int64_t classes);
[[noreturn]] void FailOnTargetShape(const LossRequest& request, const std::string& expected);

}  // namespace ontrain::training
