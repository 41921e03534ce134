#include "training/losses/losses.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops.h"
#include "training/description/survey.h"
#include "training/losses/expression.h"
#include "training/losses/logits.h"
#include "training/own_properties.h"
#include "training/spec/fingerprints.h"

namespace ontrain::training {
namespace {

Value SquaredError(Value y, Value target, const LossRequest& /*request*/) { return (y - target) * (y - target); }

Value AbsoluteError(Value y, Value target, const LossRequest& /*request*/) { return Abs(y - target); }

Value Huber(Value y, Value target, const LossRequest& request) {
  const Value error = y - target;
  const Value distance = Abs(error);
  const double delta = request.loss.options.settings.at("delta");
  return Select(Less(distance, FullLike(y, delta)), error * error * 0.5, (distance - (0.5 * delta)) * delta);
}

// [classes].
Value ForEachClass(const LossRequest& request, const std::vector<float>& numbers, int64_t classes, const char* what) {
  if (std::ssize(numbers) != classes) {
    Fail(ErrorCode::kInvalidArgument, "There are ", numbers.size(), " ", what, ", but the output \"",
         request.output_name, "\" has ", classes, " classes.");
  }
  return request.output.graph().Constant(Tensor::FromFloats({classes}, numbers));
}

Value BinaryCrossEntropy(Value logit, Value target, const LossRequest& request) {
  const std::vector<float>& weights = request.loss.options.pos_weight;
  Value positive = target;
  if (weights.size() == 1) positive = target * weights[0];
  if (weights.size() > 1) {
    const int axis = ClassAxis(request);
    const Value factors = ForEachClass(request, weights, logit.dim(axis), "numbers in posWeight");
    positive = MoveAxis(MoveAxis(target, axis, -1) * factors, -1, axis);
  }
  return (positive * Softplus(-logit)) + ((1 - target) * Softplus(logit));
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
LossGraph AddSumOf(Value (*element_loss)(Value, Value, const LossRequest&), Draft& draft, const LossRequest& request) {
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
  LossGraph added{{.shape = y.shape(), .count = count, .predictions = y.size(), .probability_stride = binary ? 1 : 0}};
  Value losses = element_loss(y, target, request) * SampleWeights(draft, request, added.layout);
  if (binary) losses = Select(IsCounted(target), losses, draft.graph().Float(0));
  if (!loss.class_weights.empty()) {
    const int axis = ClassAxis(request);
    losses = MoveAxis(losses, axis, -1) * ClassWeights(request, y.dim(axis));
  }
  added.sum = SumAll(losses) * scale;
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

// What the model computes is taken for a mean over its batch.
LossGraph AddOwnLoss(Draft& draft, const LossRequest& request) {
  return AddMeanOfBatch(draft, request, request.output, draft.BatchSize(draft.Inputs()));
}

}  // namespace

std::span<const LossRule> LossRules() {
  using enum TargetKind;
  // A token is -1 where it is not given.
  static const std::vector<LossRule> rules = {
      {"crossEntropy", kClasses, {}, AddCrossEntropy},
      {"causalLm", kNextTokens, {}, AddCrossEntropy},
      {"mse", kValues, {}, AddSquaredError},
      {"l1", kValues, {}, Elementwise<AbsoluteError>},
      {"huber", kValues, {{"delta", 1, Range::kPositive}}, Elementwise<Huber>},
      {"bceWithLogits", kBinary, {}, Elementwise<BinaryCrossEntropy>},
      {"output", kNone, {}, AddOwnLoss},
      {"seq2seq",
       kDecodedTokens,
       {{"decoderStartToken", -1, Range::kFinite}, {"padToken", -1, Range::kFinite}},
       AddCrossEntropy},
      {"span", kPositions, {}, AddCrossEntropy},
      {"distillation", kLogits, {{"temperature", 2, Range::kPositive}}, AddDistillation},
      {"inBatchNegatives",
       kRanking,
       {{"scale", 20, Range::kPositive}},
       AddInBatchNegatives,
       {"anchor", "positive", "negative"},
       /*couples_examples=*/true},
      {"triplet", kRanking, {{"margin", 5, Range::kNotNegative}}, AddTriplet, {"anchor", "positive", "negative"}},
      {"cosine", kValues, {}, AddCosine, {"left", "right"}},
      {"dpo", kPreference, {{"beta", 0.1, Range::kPositive}}, AddDpo, {"chosen", "rejected"}},
      {"expression", kExpression, {}, AddExpression},
  };
  return rules;
}

LossGraph AddSquaredError(Draft& draft, const LossRequest& request) { return AddSumOf(SquaredError, draft, request); }

LossGraph AddMeanOfBatch(Draft& draft, const LossRequest& request, Value mean, int64_t batch_size) {
  const bool is_mean = request.loss.options.reduction == LossReduction::kMean;
  const double share = static_cast<double>(batch_size) / static_cast<double>(std::max<int64_t>(mean.size(), 1));
  const Value sum = SumAll(mean) * (is_mean ? request.scale * share : request.scale);
  if (request.gradient) draft.Seed(sum, draft.graph().Float(1));
  return {{.shape = {}, .count = batch_size}, sum};
}

const std::string& Loss::OutputIn(const onnx::Model& model) const {
  if (!options.output.empty()) return options.output;
  return usual_output.empty() ? MainOutput(model.graph) : usual_output;
}

Names Loss::Parts() const {
  if (options.expression) return PartsOfExpression(*options.expression);
  return rule->parts.empty() ? Names{""} : rule->parts;
}

Names Loss::TargetNames() const {
  Names names = options.expression ? NamesOf(options.expression->graph.inputs) : Names();
  if (rule->has_target()) names.push_back(options.target);
  if (!options.sample_weight.empty()) names.push_back(options.sample_weight);
  return names;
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
  const auto add_list = [&](std::string_view name, const std::vector<float>& numbers) {
    std::string list;
    for (const float number : numbers) list += Text(list.empty() ? "" : ",", number);
    add(!list.empty(), name, list);
  };
  add_list("classWeights", options.class_weights);
  add_list("posWeight", options.pos_weight);
  add(!options.sample_weight.empty(), "sampleWeight", options.sample_weight);
  if (options.expression) add(true, "graph", Text(HashOf(*options.expression).Digest() >> 1U));
  return text;
}

int ClassAxis(const LossRequest& request) {
  const LossOptions& loss = request.loss.options;
  const int rank = request.output.rank();
  const bool causal =
      request.loss.rule->Has(TargetKind::kNextTokens, TargetKind::kDecodedTokens, TargetKind::kPreference);
  const bool is_last = rank <= 3 || causal || loss.per_sample || request.loss.has_channels_last;
  const int64_t wanted = loss.axis.value_or(is_last ? -1 : 1);
  if (rank < (causal ? 2 : 1) || wanted < -rank || wanted >= rank || request.output.dim(wanted) == 0) {
    Fail(ErrorCode::kInvalidArgument, request.loss.rule->name, " finds no classes on axis ", wanted,
         " of the output \"", request.output_name, "\" ", request.output.shape(), ".");
  }
  return NormalizeAxis(wanted, rank);
}

Value SampleWeights(Draft& draft, const LossRequest& request, TargetLayout& layout) {
  if (request.loss.options.sample_weight.empty()) return draft.graph().Float(1);
  const int rank = static_cast<int>(layout.shape.size());
  Shape shape(rank, 1);
  layout.examples = 1;
  if (const int axis = std::min(request.loss.batch_axis, rank - 1); axis >= 0) {
    layout.examples = shape[axis] = layout.shape[axis];
    layout.example_stride = Product(layout.shape, axis + 1, rank);
  }
  const Value weights = draft.Argument(request.arguments.sample_weights(), DataType::kFloat32, {*layout.examples});
  return BroadcastTo(Reshape(weights, shape), layout.shape);
}

void ObserveRanking(const LossRequest& request, Value is_right, LossGraph& term) {
  if (request.accuracy) term.correct = SumAll(Cast(is_right, DataType::kInt64));
  const Value column = Unsqueeze(is_right, 1);
  if (request.wanted.labels) ObserveLabels(term, column, FullLike(column, 1), FullLike(column, 1), 2);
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
  return weights.empty() ? request.output.graph().Float(1) : ForEachClass(request, weights, classes, "classWeights");
}

void FailOnTargetShape(const LossRequest& request, const std::string& expected) {
  Fail(ErrorCode::kInvalidArgument, "The target \"",
       NameInPart(request.loss.rule->has_target() ? "" : request.name, request.loss.options.target),
       "\" has the shape ", *request.target_shape, ", but ", request.loss.rule->name, " on the output \"",
       request.output_name, "\" ", request.output.shape(), " needs ", expected, ".");
}

}  // namespace ontrain::training
