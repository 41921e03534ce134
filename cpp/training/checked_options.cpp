#include "training/checked_options.h"

#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <utility>

#include "base/error.h"
#include "lowering/registry.h"
#include "training/own_properties.h"
#include "training/state/training_state.h"

namespace ontrain {
namespace {

std::optional<uint64_t> default_seed;

}  // namespace

void SetSeed(uint64_t seed) { default_seed = seed; }

namespace training {
namespace {

void Require(bool holds, std::string_view option, std::string_view rule, double value) {
  if (!holds) Fail(ErrorCode::kInvalidArgument, option, " must be ", rule, ", not ", value, ".");
}

void RequirePositive(std::string_view option, double value) {
  Require(value > 0 && std::isfinite(value), option, "a positive number", value);
}

void Translate(const TrainInfo& info, const onnx::Model& model, TrainingOptions& options) {
  const auto require_choice = [](std::string_view field, int value) {
    Require(value == 1 || value == 2, field, "one of its enum's defined values, 1 or 2", value);
  };
  require_choice("trainInfo.lossInfo.loss", info.loss);
  require_choice("trainInfo.lossInfo.reductionType", info.reduction_type);
  require_choice("trainInfo.opt", info.opt);
  const int ops = info.num_of_trainable_ops;
  Require(ops >= TrainInfo::kAllOps, "trainInfo.numOfTrainableOps", "-1 for all, 0 for none, or a count", ops);

  options.losses.clear();
  for (const onnx::ValueInfo& output : model.graph.outputs) {
    LossOptions& loss = options.losses.emplace_back();
    loss.type = info.loss == TrainInfo::kMeanSquaredError ? LossType::kMse : LossType::kCrossEntropy;
    loss.reduction = info.reduction_type == TrainInfo::kSum ? LossReduction::kSum : LossReduction::kMean;
    loss.per_sample = true;
    if (options.losses.size() == 1) continue;
    loss.output = output.name;
    loss.target = output.name + "_labels";
  }
  options.optimizer = {.type = OptimizerType::kSgd, .learning_rate = info.learning_rate};
  if (info.opt == TrainInfo::kAdam) {
    options.optimizer = {
        .type = OptimizerType::kAdam, .learning_rate = info.learning_rate, .epsilon = 1e-7, .late_decay = true};
  }
  options.trainable = {ops == TrainInfo::kAllOps ? Trainable::Kind::kAll : Trainable::Kind::kLastOps, {}, ops};
}

void Check(const LossOptions& loss) {
  Require(std::isfinite(loss.weight), "A loss's weight", "finite", loss.weight);
  const double smoothing = loss.label_smoothing;
  Require(smoothing >= 0 && smoothing <= 1, "labelSmoothing", "from 0 to 1", smoothing);
  RequirePositive("delta", loss.delta);
  for (const float weight : loss.class_weights) RequireNotNegative("Each of classWeights", weight);
  const bool has_classes = loss.type == LossType::kCrossEntropy || loss.type == LossType::kCausalLm;
  const bool weighs = !loss.class_weights.empty() && loss.type != LossType::kBceWithLogits;
  if (!has_classes && (smoothing != 0 || weighs)) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", LossName(loss.type), " takes no ",
         weighs ? "classWeights." : "labelSmoothing.");
  }
}

void Check(OptimizerOptions& optimizer) {
  if (!optimizer.weight_decay) optimizer.weight_decay = optimizer.type == OptimizerType::kAdamW ? 0.01 : 0;
  RequireNotNegative("learningRate", optimizer.learning_rate.value_or(0));
  RequireNotNegative("weightDecay", *optimizer.weight_decay);
  RequirePositive("maxGradNorm", optimizer.max_grad_norm.value_or(1));
  RequireNotNegative("epsilon", optimizer.epsilon);
  RequireNotNegative("momentum", optimizer.momentum);
  Require(optimizer.beta1 >= 0 && optimizer.beta1 < 1, "beta1", "at least 0 and less than 1", optimizer.beta1);
  Require(optimizer.beta2 >= 0 && optimizer.beta2 < 1, "beta2", "at least 0 and less than 1", optimizer.beta2);
  if (optimizer.nesterov) RequirePositive("With nesterov, momentum", optimizer.momentum);
}

}  // namespace

TrainingOptions CheckOptions(TrainingOptions options, const onnx::Model& model) {
  if (model.graph.outputs.empty()) Fail(ErrorCode::kInvalidModel, "The model has no outputs.");
  if (options.train_info) Translate(*options.train_info, model, options);
  for (const LossOptions& loss : options.losses) Check(loss);
  Check(options.optimizer);
  if (options.lora && options.adapter) Fail(ErrorCode::kInvalidArgument, "Give LoRA settings or an adapter, not both.");
  if (options.given && (options.head || options.lora || options.adapter)) {
    Fail(ErrorCode::kInvalidArgument, "A head and LoRA need a plain ONNX model, not training artifacts.");
  }
  // The standard registry lives for good, so nothing owns it.
  if (!options.registry) options.registry = {std::shared_ptr<void>(), &lowering::Registry::Standard()};
  if (!options.seed) options.seed = default_seed;
  if (!options.seed) {
    std::random_device device;
    options.seed = (uint64_t{device()} << 32U) | device();
  }
  return options;
}

void RequireNotNegative(std::string_view option, double value) {
  Require(value >= 0 && value <= std::numeric_limits<float>::max(), option, "a finite number that is not negative",
          value);
}

std::string Describe(const OptimizerOptions& options) {
  static constexpr std::array kNames = {"adamw", "adam", "sgd"};
  std::string text = kNames.at(static_cast<size_t>(options.type));
  const auto add = [&](std::string_view name, double value) { text += Text(" ", name, "=", ExactText(value)); };
  add("learningRate", options.learning_rate.value_or(kDefaultLearningRate));
  add("weightDecay", options.weight_decay.value_or(0));
  if (options.max_grad_norm) add("maxGradNorm", *options.max_grad_norm);
  if (options.type == OptimizerType::kSgd) {
    add("momentum", options.momentum);
    return options.nesterov ? text + " nesterov" : text;
  }
  add("beta1", options.beta1);
  add("beta2", options.beta2);
  add("epsilon", options.epsilon);
  return Text(text, options.late_decay ? " lateDecay" : "", options.correct_bias ? "" : " uncorrected");
}

std::string Describe(const LossOptions& options) {
  const LossOptions defaults;
  std::string text = LossName(options.type);
  const auto add = [&](bool differs, std::string_view name, const std::string& value) {
    if (differs) text += Text(" ", name, "=", value);
  };
  add(!options.output.empty(), "output", options.output);
  add(options.target != defaults.target, "target", options.target);
  add(options.weight != defaults.weight, "weight", ExactText(options.weight));
  add(options.reduction != defaults.reduction, "reduction", "sum");
  add(options.axis.has_value(), "axis", Text(options.axis.value_or(0)));
  add(options.ignore_index != defaults.ignore_index, "ignoreIndex", Text(options.ignore_index));
  add(options.label_smoothing != 0, "labelSmoothing", ExactText(options.label_smoothing));
  add(options.delta != defaults.delta, "delta", ExactText(options.delta));
  add(options.per_sample, "per", "sample");
  std::string weights;
  for (const float weight : options.class_weights) weights += Text(weights.empty() ? "" : ",", weight);
  add(!weights.empty(), "classWeights", weights);
  return text;
}

const char* LossName(LossType type) {
  static constexpr std::array kNames = {"crossEntropy", "causalLm", "mse", "l1", "huber", "bceWithLogits", "output"};
  return kNames.at(static_cast<size_t>(type));
}

}  // namespace training
}  // namespace ontrain
