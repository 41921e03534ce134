// Fused layers: softmax, norms, cross-entropy and dropout.

#include <limits>

#include "graph/checks.h"
#include "graph/decompositions.h"
#include "graph/gradients.h"
#include "graph/open_length.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

TensorType Floats(const Shape& shape) { return {DataType::kFloat32, shape}; }

Value AlongRows(Op op, Value x, int64_t axis) {
  RequireFloat(x, "The input of a softmax");
  if (IsOpen(x.graph(), x.dim(axis)))
    x = Select(IsFilled(x, axis), x, FullLike(x, -std::numeric_limits<double>::infinity()));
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

Value RowMean(Value x) { return Mean(x, {-1}, true); }
Value ChannelMean(Value x) { return Mean(x, Iota(x.rank() - 1), false); }
Value Affine(Value x, Value scale, Value bias) { return bias ? (x * scale) + bias : x * scale; }
Value Replaced(Value x, double from, double to) { return Select(Equal(x, FullLike(x, from)), FullLike(x, to), x); }

// The parts of a softmax that cannot overflow. A row that is all -infinity stays so, and has the sum 1.
struct ShiftedRows {
  explicit ShiftedRows(Value x)
      : shifted(x - Replaced(Reduce(Reducer::kMax, x, {-1}, true), -std::numeric_limits<double>::infinity(), 0)),
        exponential_sum(Replaced(Sum(Exp(shifted), {-1}, true), 0, 1)) {}

  [[nodiscard]] Value Probabilities() const { return Exp(shifted) / exponential_sum; }
  [[nodiscard]] Value LogProbabilities() const { return shifted - Log(exponential_sum); }

  Value shifted;
  Value exponential_sum;
};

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

Value UniformNoise(Value key, uint64_t stream, const Shape& shape) {
  RequireShape(key, {2}, "The random key");
  return key.graph().Add(Op::kRandomUniform, RandomStream{stream}, {DenseIndices(key)}, {Floats(shape)}).outputs[0];
}

Value Dropout(Value x, Value mask, float ratio) {
  return Select(mask, x * (ratio < 1 ? 1 / (1.0 - ratio) : 0.0), x.graph().Float(0));
}

template <>
Value Gradient<Op::kSoftmax>(const GradientQuery& query) {
  const Value y = query.y();
  return y.graph().Add(Op::kSoftmaxGradient, {}, {Contiguous(query.dy()), y}, {Floats(y.shape())}).outputs[0];
}

template <>
Value Gradient<Op::kLogSoftmax>(const GradientQuery& query) {
  return query.dy() - (Exp(query.y()) * Sum(query.dy(), {-1}, true));
}

template <>
Value Gradient<Op::kCrossEntropy>(const GradientQuery& query) {
  return query.y() * Unsqueeze(query.dy(1), 1);
}

template <>
Value Gradient<Op::kLayerNorm>(const GradientQuery& query) {
  return NormGradient(query, Op::kLayerNormGradient, {query.x(0), query.x(1), query.y(1), query.y(2)});
}

template <>
Value Gradient<Op::kBatchNorm>(const GradientQuery& query) {
  return NormGradient(query, Op::kBatchNormGradient, {query.x(0), query.x(1), query.x(2), query.y(1), query.y(2)});
}

template <>
std::vector<Value> Decompose<Op::kSoftmax>(const Attributes& /*attributes*/, const std::vector<Value>& inputs) {
  return {ShiftedRows(inputs[0]).Probabilities()};
}

template <>
std::vector<Value> Decompose<Op::kLogSoftmax>(const Attributes& /*attributes*/, const std::vector<Value>& inputs) {
  return {ShiftedRows(inputs[0]).LogProbabilities()};
}

template <>
std::vector<Value> Decompose<Op::kSoftmaxGradient>(const Attributes& /*attributes*/, const std::vector<Value>& inputs) {
  const Value dy = inputs[0];
  const Value y = inputs[1];
  return {y * (dy - Sum(dy * y, {-1}, true))};
}

template <>
std::vector<Value> Decompose<Op::kCrossEntropy>(const Attributes& /*attributes*/, const std::vector<Value>& inputs) {
  Graph& graph = inputs[0].graph();
  const ShiftedRows rows(inputs[0]);
  const Value is_label = Equal(Arange(graph, inputs[0].dim(1)), Unsqueeze(inputs[1], 1));
  const Value weights = Unsqueeze(inputs[2], 1);
  const Value zero = graph.Float(0);
  const auto weighted = [&](Value x) { return Select(Equal(weights, zero), zero, x * weights); };
  return {weighted(rows.Probabilities() - Cast(is_label, DataType::kFloat32)),
          Squeeze(weighted(-Sum(Select(is_label, rows.LogProbabilities(), zero), {1}, true)), 1)};
}

template <>
std::vector<Value> Decompose<Op::kLayerNorm>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const auto& norm = std::get<Normalization>(attributes);
  const Value mean = norm.centered ? RowMean(inputs[0]) : FullLike(RowMean(inputs[0]), 0);
  const Value centered = inputs[0] - mean;
  const Value inverse_deviation = 1 / Sqrt(RowMean(centered * centered) + norm.epsilon);
  return {Affine(centered * inverse_deviation, inputs[1], inputs[2]), mean, inverse_deviation};
}

template <>
std::vector<Value> Decompose<Op::kLayerNormGradient>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Value dy = inputs[0];
  const Value scale = inputs[2];
  const Value inverse_deviation = inputs[4];
  const Value normalized = (inputs[1] - inputs[3]) * inverse_deviation;
  const Value scaled = dy * scale;
  const Value centered = std::get<Normalization>(attributes).centered ? scaled - RowMean(scaled) : scaled;
  return {(centered - (normalized * RowMean(scaled * normalized))) * inverse_deviation,
          SumTo(dy * normalized, scale.shape()), SumTo(dy, scale.shape())};
}

template <>
std::vector<Value> Decompose<Op::kBatchNorm>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Value mean = ChannelMean(inputs[0]);
  const Value centered = inputs[0] - mean;
  const Value variance = ChannelMean(centered * centered);
  const Value deviation = Sqrt(variance + std::get<Normalization>(attributes).epsilon);
  return {Affine(centered / deviation, inputs[1], inputs[2]), mean, variance};
}

template <>
std::vector<Value> Decompose<Op::kBatchNormGradient>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Value dy = inputs[0];
  const Value scale = inputs[2];
  const Value deviation = Sqrt(inputs[5] + std::get<Normalization>(attributes).epsilon);
  const Value normalized = (inputs[1] - inputs[4]) / deviation;
  return {(dy - ChannelMean(dy) - (normalized * ChannelMean(dy * normalized))) * (scale / deviation),
          SumTo(dy * normalized, scale.shape()), SumTo(dy, scale.shape())};
}

}  // namespace ontrain
