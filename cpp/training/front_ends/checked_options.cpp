#include "training/front_ends/checked_options.h"

#include <algorithm>
#include <optional>
#include <random>
#include <span>
#include <utility>

#include "base/error.h"
#include "lowering/registry.h"
#include "training/front_ends/train_info.h"
#include "training/model/added_layers.h"
#include "training/model/head.h"

namespace ontrain {
namespace {

std::optional<uint64_t> default_seed;

}  // namespace

void SetSeed(uint64_t seed) { default_seed = seed; }

namespace training {
namespace {

const char* NameOf(LossType type) {
  switch (type) {
    case LossType::kCrossEntropy:
      return "crossEntropy";
    case LossType::kCausalLm:
      return "causalLm";
    case LossType::kMse:
      return "mse";
    case LossType::kL1:
      return "l1";
    case LossType::kHuber:
      return "huber";
    case LossType::kBceWithLogits:
      return "bceWithLogits";
    case LossType::kOutput:
      return "output";
  }
  return "";
}

const char* NameOf(OptimizerType type) {
  switch (type) {
    case OptimizerType::kAdamW:
      return "adamw";
    case OptimizerType::kAdam:
      return "adam";
    case OptimizerType::kSgd:
      return "sgd";
  }
  return "";
}

// The settings that the options have fields for, under their names.
SettingValues FieldsOf(const LossOptions& loss) { return {{"delta", loss.delta}}; }
SettingValues FieldsOf(const OptimizerOptions& optimizer) {
  return {{"beta1", optimizer.beta1},
          {"beta2", optimizer.beta2},
          {"epsilon", optimizer.epsilon},
          {"momentum", optimizer.momentum},
          {"nesterov", optimizer.nesterov ? 1 : 0},
          {"lateDecay", optimizer.late_decay ? 1 : 0},
          {"uncorrected", optimizer.correct_bias ? 0 : 1}};
}

template <typename Rule, typename Options>
const Rule& RuleOf(std::span<const Rule> rules, const Options& options, const std::string& owner) {
  const std::string name = options.name.empty() ? NameOf(options.type) : options.name;
  Names names;
  for (const Rule& rule : rules) {
    if (name == rule.name) return rule;
    names.emplace_back(rule.name);
  }
  Fail(ErrorCode::kInvalidArgument, owner, ".type must be one of ", Quoted(names), ", but it is \"", name, "\".");
}

// All values of `type` share the fields, and each reads only its own.
template <typename Options>
SettingValues SettingsOf(std::span<const Setting> known, const Options& options, const std::string& owner) {
  SettingValues given = options.settings;
  const SettingValues defaults = FieldsOf(Options());
  for (const auto& field : FieldsOf(options)) {
    const bool is_known =
        std::any_of(known.begin(), known.end(), [&](const Setting& setting) { return field.first == setting.name; });
    if (field.second != defaults.at(field.first) && (is_known || !options.name.empty())) given.insert(field);
  }
  return ResolveSettings(known, given, owner);
}

Loss LossOf(const LossOptions& options, const std::string& owner) {
  const LossRule& rule = RuleOf(LossRules(), options, owner);
  RequireRange(owner + ".weight", options.weight, Range::kFinite);
  RequireRange(owner + ".labelSmoothing", options.label_smoothing, Range::kUpToOne);
  for (size_t i = 0; i < options.class_weights.size(); ++i) {
    RequireRange(Text(owner, ".classWeights[", i, "]"), options.class_weights[i], Range::kNotNegative);
  }
  const bool weighs = !options.class_weights.empty() && rule.targets != TargetKind::kBinary;
  if (!rule.has_classes() && (options.label_smoothing != 0 || weighs)) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", rule.name, " takes no ",
         weighs ? "classWeights." : "labelSmoothing.");
  }
  for (const float weight : options.pos_weight) RequireRange(owner + ".posWeight", weight, Range::kNotNegative);
  if (!options.pos_weight.empty() && rule.targets != TargetKind::kBinary) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", rule.name, " takes no posWeight.");
  }
  if (!options.sample_weight.empty() &&
      (rule.couples_examples || rule.Has(TargetKind::kNone, TargetKind::kExpression))) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", rule.name, " does not score single examples, so it takes no ",
         "sampleWeight.");
  }
  if ((options.expression != nullptr) != (rule.targets == TargetKind::kExpression)) {
    Fail(ErrorCode::kInvalidArgument, "A loss has a graph if, and only if, its type is \"expression\".");
  }
  if (options.takes && !rule.takes_logits()) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", rule.name, " takes any numbers, so it has no option `takes`.");
  }
  Loss loss{&rule, options};
  loss.options.settings = SettingsOf(rule.settings, options, owner);
  return loss;
}

void CheckGroup(const ParameterGroup& group, const std::string& owner) {
  if (group.match.empty() && !group.biases_and_norms)
    Fail(ErrorCode::kInvalidArgument, owner, ".match has no pattern.");
  if (!group.rate_scale && !group.weight_decay) {
    Fail(ErrorCode::kInvalidArgument, owner, " would change nothing. Give it a rateScale or a weightDecay.");
  }
  RequireRange(owner + ".rateScale", group.rate_scale.value_or(1), Range::kNotNegative);
  RequireRange(owner + ".weightDecay", group.weight_decay.value_or(0), Range::kNotNegative);
}

void CheckAddedLayers(const TrainingOptions& options) {
  const auto check_axis = [](const char* option, std::optional<int64_t> axis) {
    if (!axis || axis == 1 || axis == -1) return;
    Fail(ErrorCode::kInvalidArgument, "options.", option, ".axis must be 1 or -1, but it is ", *axis, ".");
  };
  if (const std::optional<HeadOptions>& head = options.head) {
    if (head->type == HeadType::kClasses && head->class_names.empty()) {
      RequireRange("options.head.classes", static_cast<double>(head->classes), Range::kPositive);
    }
    check_axis("head", head->axis);
    CheckHead(*head, ErrorCode::kInvalidArgument);
  }
  if (options.embedding) check_axis("embedding", options.embedding->axis);
  if (options.embedding && options.embedding->pool == Pooling::kNone) {
    Fail(ErrorCode::kInvalidArgument, "An embedding is one vector for each example, so its pool cannot be \"none\".");
  }
  if (const std::optional<LoraOptions>& lora = options.lora) {
    LoraSettings{"", lora->rank, lora->alpha.value_or(1), lora->dropout}.Check(ErrorCode::kInvalidArgument,
                                                                               "options.lora.");
  }
  if (options.lora && options.adapter) Fail(ErrorCode::kInvalidArgument, "Give LoRA settings or an adapter, not both.");
  if (options.given && (options.head || options.embedding || options.lora || options.adapter)) {
    Fail(ErrorCode::kInvalidArgument, "A head, an embedding and LoRA need a plain ONNX model, not training artifacts.");
  }
}

}  // namespace

std::vector<Loss> LossesOf(const TrainingOptions& options) {
  std::vector<Loss> losses;
  for (const LossOptions& given : options.losses) {
    const size_t index = &given - options.losses.data();
    Loss loss = LossOf(given, options.losses.size() > 1 ? Text("options.loss[", index, "]") : "options.loss");
    if (loss.rule->targets != TargetKind::kPositions) {
      losses.push_back(std::move(loss));
      continue;
    }
    // A span's loss is the mean of two cross-entropies.
    loss.options.weight /= 2;
    for (const auto& [output, target] : {std::pair(kStartOutput, "start_positions"), {kEndOutput, "end_positions"}}) {
      loss.options.output = output;
      loss.options.target = target;
      losses.push_back(loss);
    }
  }
  return losses;
}

OptimizerSpec OptimizerOf(const OptimizerOptions& options) {
  const std::string owner = "options.optimizer";
  const OptimizerRule& rule = RuleOf(OptimizerRules(), options, owner);
  OptimizerSpec optimizer{.rule = &rule,
                          .learning_rate = options.learning_rate,
                          .weight_decay = options.weight_decay.value_or(rule.default_weight_decay),
                          .max_grad_norm = options.max_grad_norm,
                          .settings = SettingsOf(rule.settings, options, owner),
                          .ema = options.ema,
                          .sparse = options.sparse,
                          .proximal = options.proximal};
  RequireRange(owner + ".learningRate", optimizer.learning_rate.value_or(0), Range::kNotNegative);
  RequireRange(owner + ".weightDecay", optimizer.weight_decay, Range::kNotNegative);
  RequireRange(owner + ".maxGradNorm", optimizer.max_grad_norm.value_or(1), Range::kPositive);
  RequireRange(owner + ".ema", optimizer.ema.value_or(0), Range::kBelowOne);
  RequireRange(owner + ".proximal", optimizer.proximal, Range::kNotNegative);
  for (size_t i = 0; i < options.groups.size(); ++i) CheckGroup(options.groups[i], Text(owner, ".groups[", i, "]"));
  if (rule.check != nullptr) rule.check(optimizer);
  return optimizer;
}

void CheckOptions(const TrainingOptions& options) {
  CheckAddedLayers(options);
  if (options.given && !options.frozen.empty()) {
    Fail(ErrorCode::kInvalidArgument, "A given set-up says what is frozen, so `frozen` must be empty.");
  }
  if (options.given && !options.optimizer.groups.empty()) {
    Fail(ErrorCode::kInvalidArgument, "The optimizer's groups need a plain ONNX model, not a given set-up.");
  }
  for (const auto& [name, input] : options.inputs) {
    constexpr int64_t kLastAxis = 63;
    if (const int64_t axis = input.batch_axis.value_or(0); axis < InputOptions::kNoBatchAxis || axis > kLastAxis) {
      Fail(ErrorCode::kInvalidArgument, "The batchAxis of \"", name, "\" cannot be ", axis, ".");
    }
  }
  if (options.objective && (options.train_info || !options.losses.empty())) {
    Fail(ErrorCode::kInvalidArgument, "An objective takes the place of the losses. Give only one of the two.");
  }
  if (options.train_info) {
    CheckTrainInfo(*options.train_info);
    return;
  }
  LossesOf(options);
  OptimizerOf(options.optimizer);
  if (options.trainable.kind == Trainable::Kind::kLastOps) {
    RequireRange("options.trainable.lastOps", static_cast<double>(options.trainable.last_ops), Range::kNotNegative);
  }
}

TrainingOptions CompleteOptions(TrainingOptions options, const onnx::Model& model) {
  if (model.graph.outputs.empty()) Fail(ErrorCode::kInvalidModel, "The model has no outputs.");
  CheckOptions(options);
  if (options.train_info) ApplyTrainInfo(options, model);
  // The standard registry lives for good, so nothing owns it.
  if (!options.registry) options.registry = {std::shared_ptr<void>(), &lowering::Registry::Standard()};
  if (!options.seed) options.seed = default_seed;
  if (!options.seed) {
    std::random_device device;
    options.seed = (uint64_t{device()} << 32U) | device();
  }
  return options;
}

}  // namespace training
}  // namespace ontrain
