// Attention that keeps no score: its gradient computes them again.
#include <algorithm>
#include <limits>

#include "base/error.h"
#include "graph/banded_bias.h"
#include "graph/checks.h"
#include "graph/decompositions.h"
#include "graph/gradients.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

using enum AttentionInput::Position;

Shape WithLast(Shape shape, int64_t size) {
  shape.back() = size;
  return shape;
}

// x for scores of this shape, with one element along each axis but the keys' where it was only broadcast.
Value AlongKeys(Value x, const Shape& scores) {
  x = BroadcastTo(x, scores);
  if (x.node().op == Op::kBroadcast) x = x.node().inputs[0];
  return BroadcastTo(x, WithLast(x.shape(), scores.back()));
}

// The bias, or what is laid out as it is, with a row for each query.
Value Whole(const std::vector<Value>& in, int input) {
  return in[kCuts] ? BandedBias{in[input], in[kCuts]}.Whole() : in[input];
}

// x has the shape of the scores.
Value ZeroWhereReplaced(const std::vector<Value>& in, Value x) {
  return in[kReplaced] ? Select(Cast(Whole(in, kReplaced), DataType::kBool), FullLike(x, 0), x) : x;
}

Value Scores(const std::vector<Value>& in) {
  const Value products = MatMulByGroup(in[kQ], Transposed(in[kK]));
  return in[kBias] ? ZeroWhereReplaced(in, products) + Whole(in, kBias) : products;
}

Value Probabilities(const std::vector<Value>& in) { return Exp(Scores(in) - in[kShifts]) * in[kFactors]; }

// x has the shape of the scores.
Value Dropped(const Attributes& attributes, const std::vector<Value>& in, Value x) {
  const auto [stream, ratio] = std::get<RandomStream>(attributes);
  return in[kKey] ? Dropout(x, RandomMask(in[kKey], stream, x.shape(), ratio), ratio) : x;
}

Value GradientOfScores(const Attributes& attributes, const std::vector<Value>& in) {
  return (Dropped(attributes, in, MatMulByGroup(in[kDy], Transposed(in[kV]))) - in[kMeans]) * Probabilities(in);
}

// It takes as much memory as the scores, though for one layer at a time.
Value GradientOfBias(const Attributes& attributes, const std::vector<Value>& in) {
  const Value of_scores = GradientOfScores(attributes, in);
  Shape shape = in[kBias].shape();
  if (!in[kCuts]) return SumTo(of_scores, shape);
  shape[2] = 1;
  const Value choices = BandedBias{in[kBias], in[kCuts]}.Choices();
  std::vector<Value> rows;
  for (int row = 0; row < BandedBias::kRows; ++row) {
    rows.push_back(SumTo(Select(Equal(choices, FullLike(choices, row)), of_scores, FullLike(of_scores, 0)), shape));
  }
  return Concat(rows, 2);
}

}  // namespace

Value MatMulByGroup(Value rows, Value matrices) {
  const int64_t groups = matrices.dim(1);
  if (groups == 0 || rows.dim(1) % groups != 0) {
    Fail(ErrorCode::kInvalidArgument, rows.dim(1), " heads do not divide into ", groups, " groups.");
  }
  const Value grouped = Reshape(rows, {rows.dim(0), groups, rows.dim(1) / groups * rows.dim(2), rows.dim(3)});
  return Reshape(MatMul(grouped, matrices), WithLast(rows.shape(), matrices.dim(3)));
}

bool IsAttentionWorthFusing(Value q, Value v) {
  // Fewer scores stay in the cache, and are faster to keep than to compute again.
  constexpr int64_t kLeastScores = int64_t{256} * 256;
  constexpr int64_t kLeastSide = 64;
  return q.dim(-2) * v.dim(-2) >= kLeastScores && std::min(q.dim(-2), v.dim(-2)) >= kLeastSide && q.size() > 0 &&
         v.size() > 0 && std::max(q.dim(-1), v.dim(-1)) <= kWidestAttention;
}

Value FusedAttention(Value q, Value k, Value v, Value bias, Value kept, Value replaced) {
  const bool fits = q.rank() == 4 && v.rank() == 4 && q.size() > 0 && v.size() > 0 && q.dim(0) == v.dim(0) &&
                    q.dim(1) % v.dim(1) == 0 && std::max(q.dim(3), v.dim(3)) <= kWidestAttention;
  if (!fits) Fail(ErrorCode::kInvalidArgument, "The queries ", q.shape(), " and values ", v.shape(), " do not match.");
  Value cuts;
  if (bias) {
    const Shape scores = WithLast(q.shape(), v.dim(2));
    bias = AlongKeys(bias, scores);
    if (replaced) {
      replaced = AlongKeys(replaced, scores);
      bias = BroadcastTo(bias, BroadcastShapes(bias.shape(), replaced.shape()));
      replaced = BroadcastTo(replaced, bias.shape());
    }
    if (const std::optional<BandedBias> banded = AsBanded(bias, replaced)) {
      bias = banded->rows;
      replaced = banded->replaced;
      cuts = banded->cuts ? DenseIndices(banded->cuts) : Value();
    }
    bias = DenseFloats(bias, bias.shape(), "The bias");
    replaced = DenseFloats(replaced, bias.shape(), "The mask");
  }
  const std::vector<Value> inputs = {DenseFloats(q, q.shape(), "The queries"),
                                     DenseFloats(k, WithLast(v.shape(), q.dim(3)), "The keys"),
                                     DenseFloats(v, v.shape(), "The values"),
                                     bias,
                                     cuts,
                                     kept ? kept.node().inputs[0] : Value(),
                                     replaced};
  const TensorType per_query{DataType::kFloat32, WithLast(q.shape(), 1)};
  const TensorType result{DataType::kFloat32, WithLast(q.shape(), v.dim(3))};
  return q.graph()
      .Add(Op::kAttention, kept ? kept.node().As<RandomStream>() : RandomStream(), inputs,
           {result, per_query, per_query})
      .outputs[0];
}

template <>
Value Gradient<Op::kAttention>(const GradientQuery& query) {
  const Value dy = Contiguous(query.dy());
  std::vector<Value> in = query.node.inputs;
  in.insert(in.end(), {query.y(1), query.y(2), dy, Contiguous(Sum(dy * query.y(), {-1}, true))});
  const Shape& own = in[query.input].shape();
  if (query.input == kBias) return GradientOfBias(query.node.attributes, in);

  const Shape& q = in[kQ].shape();
  const auto per_head = [&](Value x) { return TensorType{DataType::kFloat32, {q[0], q[1], x.dim(2), x.dim(3)}}; };
  const Node& node = dy.graph().Add(Op::kAttentionGradient, query.node.attributes, in,
                                    {per_head(in[kQ]), per_head(in[kK]), per_head(in[kV])});
  const Value gradient = node.outputs[query.input];
  if (gradient.shape() == own) return gradient;
  return Sum(Reshape(gradient, {own[0], own[1], q[1] / own[1], own[2], own[3]}), {2}, false);
}

template <>
std::vector<Value> Decompose<Op::kAttention>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Value scores = Scores(inputs);
  const Value largest = Reduce(Reducer::kMax, scores, {-1}, true);
  const Value zeros = FullLike(largest, 0);
  const Value is_hidden = Equal(largest, FullLike(largest, -std::numeric_limits<double>::infinity()));
  const Value shifts = Select(is_hidden, zeros, largest);
  const Value terms = Exp(scores - shifts);
  const Value factors = Select(is_hidden, zeros, 1 / Sum(terms, {-1}, true));
  return {MatMulByGroup(Dropped(attributes, inputs, terms), inputs[kV]) * factors, shifts, factors};
}

template <>
std::vector<Value> Decompose<Op::kAttentionGradient>(const Attributes& attributes, const std::vector<Value>& inputs) {
  const Value of_products = ZeroWhereReplaced(inputs, GradientOfScores(attributes, inputs));
  return {MatMulByGroup(of_products, inputs[kK]), MatMul(Transposed(of_products), inputs[kQ]),
          MatMul(Transposed(Dropped(attributes, inputs, Probabilities(inputs))), inputs[kDy])};
}

}  // namespace ontrain
