#include "lowering/operators/common.h"

namespace ontrain::lowering {
namespace {

// `row_losses` takes scores [R, C], labels [R] in range, and whether each row counts, and is zero where it does not.
void LowerLoss(Call& call, Value (*row_losses)(Value scores, Value labels, Value counted)) {
  Graph& graph = call.graph();
  const Value scores = MoveAxis(call.Input(0), 1, -1);
  const Shape shape = Dimensions(scores.shape(), 0, scores.rank() - 1);
  Check(call.Input(1).shape() == shape, "The labels must have the shape ", shape, ".");
  const Value given = Reshape(ToInt64(call.Input(1)), {call.Input(1).size()});
  const Value counted = call.Find("ignore_index") == nullptr ? Full(graph, DataType::kBool, given.shape(), 1)
                                                             : Not(Equal(given, graph.Int(call.Int("ignore_index"))));
  const Value labels = CheckIndices(Select(counted, given, graph.Int(0)), {scores.dim(-1), false, "label"});
  Value losses = row_losses(MergeAxes(scores, 0, scores.rank() - 1), labels, counted);
  Value weights = ToFloat(counted);
  if (call.Has(2)) {
    weights = weights * Gather(Reshape(call.Input(2), {scores.dim(-1)}), labels, 0);
    losses = losses * weights;
  }
  const std::string_view reduction = call.String("reduction", "mean");
  if (reduction == "mean") {
    // With nothing counted the loss is zero, not 0 / 0.
    const Value total = SumAll(weights);
    call.Return(SumAll(losses) / OneIfZero(total));
  } else {
    call.Return(reduction == "sum" ? SumAll(losses) : Reshape(losses, shape));
  }
}

void LowerNegativeLogLikelihood(Call& call) {
  LowerLoss(call, [](Value scores, Value labels, Value counted) {
    return Select(counted, -Squeeze(GatherElements(scores, Unsqueeze(labels, 1), 1), 1), ScalarLike(scores, 0));
  });
}

void LowerSoftmaxCrossEntropy(Call& call) {
  LowerLoss(call, [](Value scores, Value labels, Value counted) {
    return CrossEntropy(scores, labels, ToFloat(counted)).loss;
  });
  if (call.Wants(1)) call.Set(1, LogSoftmax(call.Input(0), 1));
}

constexpr Operator kRows[] = {
    {"NegativeLogLikelihoodLoss", 12, "gnk", "ignore_index reduction=none|sum|mean", LowerNegativeLogLikelihood},
    {"SoftmaxCrossEntropyLoss", 12, "gnk", "ignore_index reduction=none|sum|mean", LowerSoftmaxCrossEntropy},
};

}  // namespace

Family LossOperators() { return kRows; }

}  // namespace ontrain::lowering
