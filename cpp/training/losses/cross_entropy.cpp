#include <cmath>
#include <optional>

#include "base/error.h"
#include "graph/ops.h"
#include "training/losses/logits.h"
#include "training/losses/losses.h"
#include "training/losses/projection.h"

namespace ontrain::training {
namespace {

void AddTo(Value& total, Value part) { total = total ? total + part : part; }

// Zero where the weight is, even if the logarithm is -infinity.
Value WeightedSum(Value weights, Value logarithms) {
  const Value zero = weights.graph().Float(0);
  return SumAll(weights * Select(Equal(weights, zero), zero, logarithms));
}

// Scores some rows' predictions, for accuracy and the other metrics.
void Observe(const LossRequest& request, Value logits, Value labels, Value counted, LossGraph& term) {
  const Value best = BestClasses(logits);
  AddTo(term.correct, SumAll(Cast(And(Equal(best, labels), counted), DataType::kInt64)));
  if (request.wanted.labels) {
    ObserveLabels(term, Unsqueeze(best, 1), Unsqueeze(labels, 1), Unsqueeze(counted, 1), logits.dim(1));
  }
  if (request.wanted.logits) term.observations.push_back({observed::kLogits, logits});
}

LossGraph AddSoftLoss(Draft& draft, const LossRequest& request, const ClassScores& scores) {
  const LossOptions& loss = request.loss.options;
  const Value rows = AsMatrix(MoveAxis(scores.logits, scores.axis, -1));
  const Value given = AsMatrix(
      MoveAxis(draft.Argument(request.arguments.values(), DataType::kFloat32, scores.logits.shape()), scores.axis, -1));
  const int64_t classes = rows.dim(1);
  const Value smoothed = (given * (1 - loss.label_smoothing)) + (loss.label_smoothing / static_cast<double>(classes));
  const Value target = Select(IsCounted(given), smoothed, draft.graph().Float(0));
  Value logarithms = LogSoftmax(rows, 1);
  if (loss.per_sample && scores.from_softmax) logarithms = Clamp(logarithms, {.low = std::log(1e-20F)});
  const int64_t count = loss.per_sample && scores.logits.rank() > 1 ? scores.logits.dim(0) : rows.dim(0);
  LossGraph term{{false, scores.logits.shape(), classes, count, rows.dim(0)}};
  Value weights = SampleWeights(draft, request, term.layout);
  if (term.layout.examples) weights = AsMatrix(MoveAxis(weights, scores.axis, -1));
  term.sum = WeightedSum(target * weights * ClassWeights(request, classes), logarithms) * -request.scale;
  term.layout.probability_stride = Product(scores.logits.shape(), scores.axis + 1, scores.logits.rank());
  if (request.accuracy) Observe(request, rows, BestClasses(given), IsCounted(Squeeze(Slice(given, 1, 0, 1), 1)), term);
  if (request.wanted.log_loss) {
    term.observations.push_back({observed::kLogLoss, -WeightedSum(Relu(given), LogSoftmax(rows, 1))});
  }
  if (request.gradient) draft.Seed(term.sum, draft.graph().Float(1));
  return term;
}

struct Labels {
  [[nodiscard]] Labels Rows(int64_t start, int64_t count) const {
    return {Slice(classes, 0, start, count), Slice(kept, 0, start, count), Slice(shares, 0, start, count),
            class_weights};
  }

  Value classes;
  Value kept;
  // Of each row in the loss, but for its class's weight.
  Value shares;
  Value class_weights;
};

// Adds some rows to the term, and gives the gradient of their logits.
Value AddRows(const LossRequest& request, Value logits, const Labels& labels, LossGraph& term) {
  if (request.accuracy) Observe(request, logits, labels.classes, Cast(labels.kept, DataType::kBool), term);
  if (request.wanted.log_loss) {
    term.observations.push_back({observed::kLogLoss, SumAll(CrossEntropy(logits, labels.classes, labels.kept).loss)});
  }
  const double smoothing = request.loss.options.label_smoothing;
  const Value shares = labels.shares;
  const bool weighted = labels.class_weights.rank() > 0;
  const Value weights = weighted ? shares * Gather(labels.class_weights, labels.classes, 0) : shares;
  // Before the fused kernel, which can then take over the logits' memory.
  const Value logarithms = smoothing > 0 ? LogSoftmax(logits, 1) : Value();
  const CrossEntropyRows rows = CrossEntropy(logits, labels.classes, weights * (1 - smoothing));
  AddTo(term.sum, SumAll(rows.loss));
  if (!logarithms) return rows.gradient;

  const Value class_shares = labels.class_weights * (smoothing / static_cast<double>(logits.dim(1)));
  const Value spread = Unsqueeze(shares, 1) * class_shares;
  term.sum = term.sum - WeightedSum(spread, logarithms);
  const Value total = Unsqueeze(shares, 1) * SumAll(BroadcastTo(class_shares, {logits.dim(1)}));
  return Select(Cast(Unsqueeze(labels.kept, 1), DataType::kBool), rows.gradient + (Exp(logarithms) * total) - spread,
                logits.graph().Float(0));
}

LossGraph AddIndexLoss(Draft& draft, const LossRequest& request, const ClassScores& scores, const Shape& shape) {
  const Projection projection(scores.logits);
  const bool picks = request.picked_rows > 0 && scores.axis == scores.logits.rank() - 1 && projection.is_found();
  const int64_t classes = scores.logits.dim(scores.axis);
  LossGraph term{{true, shape, classes, shape.empty() ? 1 : shape[0], 0, picks ? request.picked_rows : 0}};
  const Shape count = {picks ? request.picked_rows : ElementCount(shape)};
  Labels labels{.classes = draft.Argument(request.arguments.labels(), DataType::kInt64, count),
                .kept = draft.Argument(request.arguments.kept(), DataType::kFloat32, count),
                .class_weights = ClassWeights(request, classes)};
  const Value rows = picks ? draft.Argument(request.arguments.rows(), DataType::kInt64, count) : Value();
  Value weights = SampleWeights(draft, request, term.layout);
  if (term.layout.examples) weights = Reshape(weights, {weights.size()});
  if (term.layout.examples && picks) weights = Gather(weights, rows, 0);
  labels.shares = labels.kept * weights * request.scale;
  if (picks) {
    projection.InChunks(draft, rows, request.gradient, [&](Value logits, int64_t start) {
      return AddRows(request, logits, labels.Rows(start, logits.dim(0)), term);
    });
    return term;
  }
  const Value logits = AsMatrix(MoveAxis(scores.logits, scores.axis, -1));
  const Value gradient = AddRows(request, logits, labels, term);
  if (request.gradient) draft.Seed(logits, gradient);
  return term;
}

}  // namespace

ClassScores FindScores(const LossRequest& request) {
  const LossOptions& loss = request.loss.options;
  const int axis = ClassAxis(request);
  // Also behind a LogSoftmax, whose results are logits too.
  std::optional<SoftmaxLogits> softmax = loss.takes != Scores::kLogits ? BehindSoftmax(request.output) : std::nullopt;
  if (!softmax && request.loss.takes == Scores::kProbabilities) softmax = LogitsOfProbabilities(request.output);
  if (!softmax) return {request.output, axis, false};
  const int normalized = softmax->axis.value_or(axis);
  if (loss.axis && normalized != axis) {
    Fail(ErrorCode::kInvalidArgument, "The loss's axis is ", axis, ", but the output \"", request.output_name,
         "\" is a softmax over axis ", normalized, ".");
  }
  return {softmax->logits, normalized, true};
}

LossGraph AddCrossEntropy(Draft& draft, const LossRequest& request) {
  const ClassScores scores = FindScores(request);
  const Shape& shape = scores.logits.shape();
  Shape index_shape = shape;
  index_shape.erase(index_shape.begin() + scores.axis);
  if (request.target_shape == nullptr || EqualButForUnitAxes(*request.target_shape, index_shape)) {
    return AddIndexLoss(draft, request, scores, index_shape);
  }
  if (request.loss.rule->targets != TargetKind::kClasses) {
    const bool are_tokens = request.loss.rule->targets != TargetKind::kPositions;
    FailOnTargetShape(request, Text(are_tokens ? "token ids " : "positions ", index_shape));
  }
  if (!EqualButForUnitAxes(*request.target_shape, shape)) {
    FailOnTargetShape(request, Text("class indices ", index_shape, " or probabilities ", shape));
  }
  return AddSoftLoss(draft, request, scores);
}

LossGraph AddDistillation(Draft& draft, const LossRequest& request) {
  const ClassScores scores = FindScores(request);
  const Shape& shape = scores.logits.shape();
  if (request.target_shape != nullptr && !EqualButForUnitAxes(*request.target_shape, shape)) {
    FailOnTargetShape(request, Text("the teacher's logits ", shape));
  }
  const double temperature = request.loss.options.settings.at("temperature");
  const auto softened = [&](Value logits) { return LogSoftmax(MoveAxis(logits, scores.axis, -1) / temperature, -1); };
  const Value student = softened(scores.logits);
  const Value teacher = softened(draft.Argument(request.arguments.values(), DataType::kFloat32, shape));
  LossGraph term{{.shape = LeadingShape(student), .teacher_shape = shape}};
  const Value kept = draft.Argument(request.arguments.kept(), DataType::kFloat32, term.layout.shape);
  const Value weights = Unsqueeze(kept * SampleWeights(draft, request, term.layout), -1);
  term.sum = WeightedSum(Exp(teacher) * weights, teacher - student) * (request.scale * (temperature * temperature));
  if (request.gradient) draft.Seed(term.sum, draft.graph().Float(1));
  return term;
}

}  // namespace ontrain::training
