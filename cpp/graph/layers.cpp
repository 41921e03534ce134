// Fused layers: softmax, norms, cross-entropy and dropout.

#include "base/error.h"
#include "graph/checks.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

TensorType Floats(const Shape& shape) { return {DataType::kFloat32, shape}; }

Value AlongRows(Op op, Value x, int64_t axis) {
  RequireFloat(x, "The input of a softmax");
  const Value rows = Contiguous(MoveAxis(x, axis, -1));
  return MoveAxis(x.graph().Add(op, {}, {rows}, {Floats(rows.shape())}).outputs[0], -1, axis);
}

// The inputs of a norm. A scale that is left out is one.
std::vector<Value> NormInputs(Value x, Value scale, Value bias) {
  const Shape channels = {x.dim(-1)};
  if (!scale) scale = Full(x.graph(), DataType::kFloat32, channels, 1);
  return {DenseFloats(x, x.shape(), "The input"), DenseFloats(scale, channels, "The scale"),
          DenseFloats(bias, channels, "The bias")};
}

// One primitive gives the gradients of a norm's three inputs.
Value NormGradient(const GradientQuery& query, Op op, std::vector<Value> saved) {
  saved.insert(saved.begin(), Contiguous(query.dy()));
  const TensorType channels = Floats(query.x(1).shape());
  Graph& graph = query.x().graph();
  return graph.Add(op, query.node.attributes, saved, {Floats(query.x().shape()), channels, channels})
      .outputs[query.input];
}

}  // namespace

Value Softmax(Value x, int64_t axis) { return AlongRows(Op::kSoftmax, x, axis); }

Value LogSoftmax(Value x, int64_t axis) { return AlongRows(Op::kLogSoftmax, x, axis); }

Value LayerNorm(Value x, Value scale, Value bias, float epsilon, bool centered) {
  const std::vector<Value> inputs = NormInputs(x, scale, bias);
  Shape per_row = x.shape();
  per_row.back() = 1;
  return x.graph()
      .Add(Op::kLayerNorm, Normalization{epsilon, centered, {}}, inputs,
           {Floats(x.shape()), Floats(per_row), Floats(per_row)})
      .outputs[0];
}

BatchNormed BatchNorm(Value x, Value scale, Value bias, float epsilon) {
  const Shape channels = {x.dim(-1)};
  if (!bias) bias = Full(x.graph(), DataType::kFloat32, channels, 0);
  const Node& node = x.graph().Add(Op::kBatchNorm, Normalization{epsilon, true, {}}, NormInputs(x, scale, bias),
                                   {Floats(x.shape()), Floats(channels), Floats(channels)});
  return {node.outputs[0], Detach(node.outputs[1]), Detach(node.outputs[2])};
}

CrossEntropyRows CrossEntropy(Value logits, Value labels, Value weights) {
  const Shape rows = {logits.dim(0)};
  const Shape shape = {logits.dim(0), logits.dim(-1)};
  RequireShape(labels, rows, "The labels");
  const std::vector<Value> inputs = {DenseFloats(logits, shape, "The logits"), DenseIndices(labels),
                                     DenseFloats(Detach(weights), rows, "The weights")};
  const Node& node = logits.graph().Add(Op::kCrossEntropy, {}, inputs, {Floats(shape), Floats(rows)});
  return {node.outputs[1], Detach(node.outputs[0])};
}

Value RandomMask(Value key, uint64_t stream, const Shape& shape, float ratio) {
  RequireShape(key, {2}, "The random key");
  return key.graph()
      .Add(Op::kRandomMask, RandomStream{stream, ratio}, {DenseIndices(key)}, {{DataType::kBool, shape}})
      .outputs[0];
}

Value Dropout(Value x, Value mask, float ratio) {
  return Select(mask, x * (ratio < 1 ? 1 / (1.0 - ratio) : 0.0), x.graph().Float(0));
}

Value LayerGradient(const GradientQuery& query) {
  const Value y = query.y();
  switch (query.node.op) {
    case Op::kSoftmax:
      return y.graph().Add(Op::kSoftmaxGradient, {}, {Contiguous(query.dy()), y}, {Floats(y.shape())}).outputs[0];
    case Op::kLogSoftmax:
      return query.dy() - (Exp(y) * Sum(query.dy(), {-1}, true));
    case Op::kCrossEntropy:
      return y * Unsqueeze(query.dy(1), 1);
    case Op::kLayerNorm:
      return NormGradient(query, Op::kLayerNormGradient, {query.x(0), query.x(1), query.y(1), query.y(2)});
    default:
      return NormGradient(query, Op::kBatchNormGradient, {query.x(0), query.x(1), query.x(2), query.y(1), query.y(2)});
  }
}

}  // namespace ontrain
