#include "training/losses/losses.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops.h"
#include "training/description/survey.h"
#include "training/losses/logits.h"
#include "training/own_properties.h"

namespace ontrain::training {
namespace {

Value SquaredError(Value y, Value target, const SettingValues& /*settings*/) { return (y - target) * (y - target); }

Value AbsoluteError(Value y, Value target, const SettingValues& /*settings*/) { return Abs(y - target); }

Value Huber(Value y, Value target, const SettingValues& settings) {
  const Value error = y - target;
  const Value distance = Abs(error);
  const double delta = settings.at("delta");
  return Select(Less(distance, FullLike(y, delta)), error * error * 0.5, (distance - (0.5 * delta)) * delta);
}

Value BinaryCrossEntropy(Value logit, Value target, const SettingValues& /*settings*/) {
  return (target * Softplus(-logit)) + ((1 - target) * Softplus(logit));
}

// With a column for each class or output.
Value InColumns(const LossRequest& request, Value values) {
  return values.rank() < 2 ? Reshape(values, {values.size(), 1}) : AsMatrix(MoveAxis(values, ClassAxis(request), -1));
}

void ObserveElements(const LossRequest& request, Value y, Value target, LossGraph& term) {
  const WantedObservations& wanted = request.wanted;
  if (!wanted.labels && !wanted.values) return;
  y = InColumns(request, y);
  target = InColumns(request, target);
  if (wanted.labels) ObserveLabels(term, Less(FullLike(y, 0), y), Less(FullLike(y, 0.5), target), IsCounted(target), 2);
  if (wanted.logits) term.observations.push_back({observed::kLogits, y});
  if (wanted.values) term.observations = {{observed::kPredictedValues, y}, {observed::kTrueValues, target}};
}

// Adds up a function of each element of the output and its target.
LossGraph AddSumOf(Value (*element_loss)(Value, Value, const SettingValues&), Draft& draft,
                   const LossRequest& request) {
  const LossOptions& loss = request.loss.options;
  const bool binary = request.loss.rule->targets == TargetKind::kBinary;
  const Value y = binary && request.loss.takes == Scores::kProbabilities ? LogOdds(request.output) : request.output;
  if (request.target_shape != nullptr && !EqualButForUnitAxes(*request.target_shape, y.shape())) {
    FailOnTargetShape(request, Text(y.shape()));
  }
  const Value target = draft.Argument(request.arguments.values(), DataType::kFloat32, y.shape());
  const int64_t count = loss.per_sample && y.rank() > 0 ? y.dim(0) : y.size();
  Value scale = request.scale;
  if (count != y.size() && y.size() > 0) scale = scale * (static_cast<double>(count) / static_cast<double>(y.size()));
  Value losses = element_loss(y, target, loss.settings);
  if (binary) losses = Select(IsCounted(target), losses, draft.graph().Float(0));
  if (!loss.class_weights.empty()) {
    const int axis = ClassAxis(request);
    losses = MoveAxis(losses, axis, -1) * ClassWeights(request, y.dim(axis));
  }
  LossGraph added{{.shape = y.shape(), .count = count, .predictions = y.size(), .probability_stride = binary ? 1 : 0},
                  SumAll(losses) * scale};
  if (binary && request.accuracy) {
    const Value agrees = Equal(Less(draft.graph().Float(0), y), Less(draft.graph().Float(0.5F), target));
    added.correct = SumAll(Cast(And(agrees, IsCounted(target)), DataType::kInt64));
  }
  ObserveElements(request, y, target, added);
  if (request.gradient) draft.Seed(added.sum, draft.graph().Float(1));
  return added;
}

template <auto kElementLoss>
LossGraph Elementwise(Draft& draft, const LossRequest& request) {
  return AddSumOf(kElementLoss, draft, request);
}

// What the model computes is taken for a mean over its batch, so that batches weigh by their size.
LossGraph AddOwnLoss(Draft& draft, const LossRequest& request) {
  const Value y = request.output;
  const bool mean = request.loss.options.reduction == LossReduction::kMean;
  const double share = static_cast<double>(request.batch_size) / static_cast<double>(std::max<int64_t>(y.size(), 1));
  const Value sum = SumAll(y) * (mean ? request.scale * share : request.scale);
  if (request.gradient) draft.Seed(sum, draft.graph().Float(1));
  return {{.shape = {}, .count = request.batch_size}, sum};
}

}  // namespace

std::span<const LossRule> LossRules() {
  using enum TargetKind;
  static const std::vector<LossRule> rules = {
      {"crossEntropy", kClasses, {}, AddCrossEntropy},
      {"causalLm", kNextTokens, {}, AddCrossEntropy},
      {"mse", kValues, {}, Elementwise<SquaredError>},
      {"l1", kValues, {}, Elementwise<AbsoluteError>},
      {"huber", kValues, {{"delta", 1, Range::kPositive}}, Elementwise<Huber>},
      {"bceWithLogits", kBinary, {}, Elementwise<BinaryCrossEntropy>},
      {"output", kNone, {}, AddOwnLoss},
  };
  return rules;
}

const std::string& Loss::OutputIn(const onnx::Model& model) const {
  return options.output.empty() ? MainOutput(model.graph) : options.output;
}

std::string Loss::Describe() const {
  const LossOptions defaults;
  std::string text = rule->name;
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
  for (const Setting& setting : rule->settings) {
    const double value = options.settings.at(setting.name);
    add(value != setting.default_value, setting.name, ExactText(value));
  }
  add(options.takes.has_value(), "takes", options.takes == Scores::kLogits ? "logits" : "probabilities");
  add(options.per_sample, "per", "sample");
  std::string weights;
  for (const float weight : options.class_weights) weights += Text(weights.empty() ? "" : ",", weight);
  add(!weights.empty(), "classWeights", weights);
  return text;
}

int ClassAxis(const LossRequest& request) {
  const LossOptions& loss = request.loss.options;
  const int rank = request.output.rank();
  const bool causal = request.loss.rule->targets == TargetKind::kNextTokens;
  const int64_t wanted = loss.axis.value_or(rank <= 3 || causal || loss.per_sample ? -1 : 1);
  if (rank < (causal ? 2 : 1) || wanted < -rank || wanted >= rank || request.output.dim(wanted) == 0) {
    Fail(ErrorCode::kInvalidArgument, request.loss.rule->name, " finds no classes on axis ", wanted,
         " of the output \"", request.output_name, "\" ", request.output.shape(), ".");
  }
  return NormalizeAxis(wanted, rank);
}

Value IsCounted(Value probabilities) {
  return Not(Equal(probabilities, probabilities.graph().Float(kIgnoredProbability)));
}

void ObserveLabels(LossGraph& term, Value predicted, Value actual, Value counted, int64_t classes) {
  Graph& graph = predicted.graph();
  term.observations.push_back({observed::kPredictedLabels, Cast(predicted, DataType::kFloat32)});
  term.observations.push_back(
      {observed::kTrueLabels, Select(counted, Cast(actual, DataType::kFloat32), graph.Float(-1))});
  term.observations.push_back({observed::kClasses, graph.Float(static_cast<float>(classes))});
}

Value ClassWeights(const LossRequest& request, int64_t classes) {
  const std::vector<float>& weights = request.loss.options.class_weights;
  Graph& graph = request.output.graph();
  if (weights.empty()) return graph.Float(1);
  if (std::ssize(weights) != classes) {
    Fail(ErrorCode::kInvalidArgument, "There are ", weights.size(), " classWeights, but the output \"",
         request.output_name, "\" has ", classes, " classes.");
  }
  return graph.Constant(Tensor::FromFloats({classes}, weights));
}

void FailOnTargetShape(const LossRequest& request, const std::string& expected) {
  Fail(ErrorCode::kInvalidArgument, "The target \"", request.loss.options.target, "\" has the shape ",
       *request.target_shape, ", but ", request.loss.rule->name, " on the output \"", request.output_name, "\" ",
       request.output.shape(), " needs ", expected, ".");
}

}  // namespace ontrain::training
