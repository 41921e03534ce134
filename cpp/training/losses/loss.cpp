#include "training/losses/loss.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops.h"
#include "training/checked_options.h"
#include "training/losses/logits.h"

namespace ontrain::training {
namespace {

Value ElementLosses(const LossOptions& loss, Value y, Value target) {
  if (loss.type == LossType::kBceWithLogits) return (target * Softplus(-y)) + ((1 - target) * Softplus(y));
  const Value error = y - target;
  if (loss.type == LossType::kMse) return error * error;
  const Value distance = Abs(error);
  if (loss.type == LossType::kL1) return distance;
  const Value delta = y.graph().Float(static_cast<float>(loss.delta));
  return Select(Less(distance, delta), error * error * 0.5, (distance - (0.5 * loss.delta)) * delta);
}

LossTerm AddElementwiseLoss(Draft& draft, const LossRequest& request, Value scale) {
  const LossOptions& loss = request.options;
  const bool binary = loss.type == LossType::kBceWithLogits;
  const Value y = binary ? BehindSigmoid(request.output) : request.output;
  if (request.target_shape != nullptr && !EqualButForUnitAxes(*request.target_shape, y.shape())) {
    FailOnTargetShape(request, Text(y.shape()));
  }
  const Value target = draft.Extra(DataType::kFloat32, y.shape());
  const int64_t count = loss.per_sample && y.rank() > 0 ? y.dim(0) : y.size();
  if (count != y.size() && y.size() > 0) scale = scale * (static_cast<double>(count) / static_cast<double>(y.size()));
  Value losses = ElementLosses(loss, y, target);
  if (!loss.class_weights.empty()) {
    const int axis = ClassAxis(request);
    losses = MoveAxis(losses, axis, -1) * ClassWeights(request, y.dim(axis));
  }
  LossTerm term{{.shape = y.shape(), .count = count, .predictions = y.size()}, SumAll(losses) * scale};
  if (binary && request.accuracy) {
    const Value agrees = Equal(Less(draft.graph.Float(0), y), Less(draft.graph.Float(0.5F), target));
    term.correct = SumAll(Cast(agrees, DataType::kInt64));
  }
  return term;
}

// What the model computes is taken for a mean over its batch, so that batches weigh by their size.
LossTerm AddOwnLoss(const LossRequest& request, Value scale) {
  const Value y = request.output;
  const bool mean = request.options.reduction == LossReduction::kMean;
  const double share = static_cast<double>(request.batch_size) / static_cast<double>(std::max<int64_t>(y.size(), 1));
  return {{.shape = {}, .count = request.batch_size}, SumAll(y) * (mean ? scale * share : scale)};
}

}  // namespace

LossTerm AddLoss(Draft& draft, const LossRequest& request) {
  const LossType type = request.options.type;
  if (!request.output.is_float()) {
    Fail(ErrorCode::kInvalidArgument, "The loss ", LossName(type), " needs a float output, but \"", request.output_name,
         "\" is ", NameOf(request.output.type()), ". Name the scores that it comes from as the loss's `output`.");
  }
  draft.graph.BeginOrigin(Text("the ", LossName(type), " loss"));
  const Value scale = draft.Extra(DataType::kFloat32, {});
  if (type == LossType::kCrossEntropy || type == LossType::kCausalLm) return AddCrossEntropy(draft, request, scale);
  LossTerm term = type == LossType::kOutput ? AddOwnLoss(request, scale) : AddElementwiseLoss(draft, request, scale);
  if (request.gradient) draft.goals.seeds.push_back({term.sum, draft.graph.Float(1)});
  return term;
}

bool HasAccuracy(LossType type) {
  return type == LossType::kCrossEntropy || type == LossType::kCausalLm || type == LossType::kBceWithLogits;
}

int ClassAxis(const LossRequest& request) {
  const LossOptions& loss = request.options;
  const int rank = request.output.rank();
  const bool causal = loss.type == LossType::kCausalLm;
  const int64_t wanted = loss.axis.value_or(rank <= 3 || causal || loss.per_sample ? -1 : 1);
  if (rank < (causal ? 2 : 1) || wanted < -rank || wanted >= rank || request.output.dim(wanted) == 0) {
    Fail(ErrorCode::kInvalidArgument, LossName(loss.type), " finds no classes on axis ", wanted, " of the output \"",
         request.output_name, "\" ", request.output.shape(), ".");
  }
  return NormalizeAxis(wanted, rank);
}

Value ClassWeights(const LossRequest& request, int64_t classes) {
  const std::vector<float>& weights = request.options.class_weights;
  Graph& graph = request.output.graph();
  if (weights.empty()) return graph.Float(1);
  if (std::ssize(weights) != classes) {
    Fail(ErrorCode::kInvalidArgument, "There are ", weights.size(), " classWeights, but the output \"",
         request.output_name, "\" has ", classes, " classes.");
  }
  return graph.Constant(Tensor::FromFloats({classes}, weights));
}

void FailOnTargetShape(const LossRequest& request, const std::string& expected) {
  Fail(ErrorCode::kInvalidArgument, "The target \"", request.options.target, "\" has the shape ", *request.target_shape,
       ", but ", LossName(request.options.type), " on the output \"", request.output_name, "\" ",
       request.output.shape(), " needs ", expected, ".");
}

}  // namespace ontrain::training
