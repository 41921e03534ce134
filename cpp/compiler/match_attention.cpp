#include <array>
#include <limits>

#include "compiler/patterns.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// The most sums, scales and masks between a product and its softmax.
constexpr int kMostSteps = 5;

// Exporters regroup the axes of the batch and the heads between two steps.
Value BeforeRegrouping(Value x) {
  if (x.node().op != Op::kReshape) return x;
  const Value before = x.node().inputs[0];
  const bool keeps_matrices =
      x.rank() >= 2 && before.rank() >= 2 && before.dim(-1) == x.dim(-1) && before.dim(-2) == x.dim(-2);
  return keeps_matrices ? before : x;
}

struct Scaled {
  Value value;
  double factor = 1;
};

// With a factor of 1 and x itself, unless x is a product or a quotient with a number.
Scaled AsScaled(Value x) {
  const bool divides = FunctionOf(x) == Function::kDivide;
  if (!divides && FunctionOf(x) != Function::kMultiply) return {x};
  const std::vector<Value>& operands = x.node().inputs;
  if (const std::optional<double> number = UniformValue(operands[1]))
    return {operands[0], divides ? 1 / *number : *number};
  const std::optional<double> number = divides ? std::nullopt : UniformValue(operands[0]);
  return number ? Scaled{operands[1], *number} : Scaled{x};
}

// factor * product + bias, or the bias alone where `replaced` is 1. Those two are null, or have the shape in which they
// were last applied.
struct Scores {
  Value product{};
  double factor = 1;
  Value bias{};
  Value replaced{};
};

// Its product is null if x is no such thing.
Scores MatchScores(Value x, int steps) {
  x = BeforeRegrouping(x);
  if (x.node().op == Op::kMatMul) return {x};
  if (steps == 0) return {};
  if (const Scaled scaled = AsScaled(x); scaled.value != x) {
    const Scores inner = MatchScores(scaled.value, steps - 1);
    return {inner.product, inner.factor * scaled.factor, inner.bias ? inner.bias * scaled.factor : Value(),
            inner.replaced};
  }
  const bool selects = FunctionOf(x) == Function::kSelect;
  if (!selects && FunctionOf(x) != Function::kAdd) return {};
  const std::vector<Value>& operands = x.node().inputs;
  const size_t first = selects ? 1 : 0;
  for (const size_t side : {0, 1}) {
    const Value other = operands[first + 1 - side];
    Scores scores = MatchScores(operands[first + side], steps - 1);
    if (!scores.product) continue;
    const auto so_far = [&](Value part) { return part ? Reshape(part, x.shape()) : FullLike(x, 0); };
    const auto filled = [&](Value part, Value fill) {
      return side == 0 ? Select(operands[0], so_far(part), fill) : Select(operands[0], fill, so_far(part));
    };
    scores.bias = selects ? filled(scores.bias, other) : so_far(scores.bias) + other;
    // Adding minus infinity equals selecting it. Any other fill can have a share of a row, and stops the gradient.
    if (selects && UniformValue(other) != -std::numeric_limits<double>::infinity()) {
      scores.replaced = filled(scores.replaced, FullLike(x, 1));
    } else if (scores.replaced) {
      scores.replaced = so_far(scores.replaced);
    }
    return scores;
  }
  return {};
}

// PyTorch guards a softmax against rows that are all hidden. Ours gives zeros for them as it is.
Value BeforeGuard(Value x) {
  if (FunctionOf(x) != Function::kSelect || UniformValue(x.node().inputs[1]) != 0) return x;
  const Value guarded = x.node().inputs[2];
  return x.node().inputs[0] == Not(Equal(guarded, guarded)) ? guarded : x;
}

struct Undropped {
  Value value;
  // Null if there is no dropout.
  Value kept{};
};

Undropped BeforeDropout(Value x) {
  const Value kept = FunctionOf(x) == Function::kSelect ? x.node().inputs[0] : Value();
  if (!kept || kept.node().op != Op::kRandomMask) return {x};
  const Value before = AsScaled(x.node().inputs[1]).value;
  // The graph keeps only one of equal nodes.
  return Dropout(before, kept, kept.node().As<RandomStream>().ratio) == x ? Undropped{before, kept} : Undropped{x};
}

// [B, G, T, D], if x [B, H, T, D] is a copy that has each of those heads several times in a row. Otherwise x.
Value BeforeRepeating(Value x) {
  Value copy = x;
  while (copy.node().op == Op::kReshape || copy.node().op == Op::kTranspose) copy = copy.node().inputs[0];
  if (!x.contiguous() || FunctionOf(copy) != Function::kCast || copy.rank() != 5) return x;
  const Node& repeats = copy.node().inputs[0].node();
  if (repeats.op != Op::kBroadcast || !repeats.inputs[0].is_float()) return x;
  const Value once = repeats.inputs[0];
  const bool fits = once.shape() == Shape{x.dim(0), copy.dim(1), 1, x.dim(2), x.dim(3)} &&
                    copy.shape() == Shape{x.dim(0), copy.dim(1), copy.dim(2), x.dim(2), x.dim(3)};
  return fits ? Squeeze(once, 2) : x;
}

}  // namespace

Value MatchAttention(Value value) {
  const Node& product = BeforeRegrouping(value).node();
  if (product.op != Op::kMatMul) return {};
  const auto [probabilities, kept] = BeforeDropout(BeforeRegrouping(product.inputs[0]));
  const Node& softmax = BeforeGuard(BeforeRegrouping(probabilities)).node();
  const Scores scores = softmax.op == Op::kSoftmax ? MatchScores(softmax.inputs[0], kMostSteps) : Scores();
  if (!scores.product) return {};
  const Value q = scores.product.node().inputs[0];
  const Value v = product.inputs[1];
  Shape batch = (scores.bias ? scores.bias : scores.product).shape();
  batch.resize(batch.size() - 2);
  if (batch.size() > 2 || !IsAttentionWorthFusing(q, v)) return {};
  batch.insert(batch.begin(), 2 - batch.size(), 1);

  const auto as_heads = [&](Value x) { return Reshape(x, {batch[0], batch[1], x.dim(-2), x.dim(-1)}); };
  const Scaled keys = AsScaled(SwapAxes(scores.product.node().inputs[1], -1, -2));
  // One matrix for the whole batch is no attention.
  const auto is_per_head = [&](Value x) { return x.size() == batch[0] * batch[1] * x.dim(-2) * x.dim(-1); };
  if (!is_per_head(keys.value) || !is_per_head(v)) return {};
  const std::array repeated = {as_heads(keys.value), as_heads(v)};
  const std::array shared = {BeforeRepeating(repeated[0]), BeforeRepeating(repeated[1])};
  const auto [k, values] = shared[0].dim(1) == shared[1].dim(1) ? shared : repeated;
  const Value y =
      FusedAttention(as_heads(q) * (scores.factor * keys.factor), k, values, scores.bias, kept, scores.replaced);
  return Reshape(y, value.shape());
}

}  // namespace ontrain
