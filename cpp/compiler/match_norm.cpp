#include "compiler/patterns.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// What the value is the mean of, over the last axis, or null.
Value Averaged(Value value) {
  const std::optional<Operands> quotient = OperandsOf(value, Function::kDivide);
  if (!quotient || quotient->first.node().op != Op::kReduce) return {};
  const Node& sum = quotient->first.node();
  const Value x = sum.inputs[0];
  Shape per_row = x.shape();
  per_row.back() = 1;
  const bool is_mean = sum.As<Reduction>().reducer == Reducer::kSum && quotient->first.shape() == per_row &&
                       UniformValue(quotient->second) == static_cast<double>(x.dim(-1));
  return is_mean ? x : Value();
}

// x / sqrt(mean(x * x) + epsilon), where x may be a difference from its own mean.
Value MatchQuotient(Value x, Value deviation) {
  const std::optional<Operands> root = OperandsOf(deviation, Function::kSqrt);
  const std::optional<Shifted> variance = root ? AsShifted(root->first) : std::nullopt;
  const Value squares = variance ? Averaged(variance->value) : Value();
  if (!squares || FunctionOf(squares) != Function::kMultiply || squares.node().inputs != std::vector{x, x}) return {};
  const std::optional<Operands> difference = OperandsOf(x, Function::kSubtract);
  const bool centered = difference && Averaged(difference->second) == Contiguous(difference->first);
  return LayerNorm(centered ? difference->first : x, Value(), Value(), static_cast<float>(variance->amount), centered);
}

Value MatchReciprocal(Value x, Value factor) {
  const std::optional<Operands> reciprocal = OperandsOf(factor, Function::kDivide);
  return reciprocal && UniformValue(reciprocal->first) == 1 ? MatchQuotient(x, reciprocal->second) : Value();
}

// A norm without a bias takes in one that follows it, and one without a scale either takes in a scale.
Value MatchAffine(Value normed, Value operand, Function function) {
  const Node& norm = normed.node();
  if (norm.op != Op::kLayerNorm || norm.inputs[2]) return {};
  if (operand.size() != normed.dim(-1) || operand.dim(-1) != normed.dim(-1)) return {};
  const Value scale = norm.inputs[1];
  const bool scales = function == Function::kMultiply;
  if (scales && scale != Contiguous(FullLike(scale, 1))) return {};
  const Value channels = Reshape(operand, scale.shape());
  const auto& settings = norm.As<Normalization>();
  return LayerNorm(norm.inputs[0], scales ? channels : scale, scales ? Value() : channels, settings.epsilon,
                   settings.centered);
}

}  // namespace

Value MatchNorm(Value value) {
  if (const std::optional<Operands> quotient = OperandsOf(value, Function::kDivide)) {
    return MatchQuotient(quotient->first, quotient->second);
  }
  for (const Function function : {Function::kMultiply, Function::kAdd}) {
    const std::optional<Operands> operands = OperandsOf(value, function);
    if (!operands) continue;
    for (const auto& [a, b] : {*operands, Operands{operands->second, operands->first}}) {
      Value fused = MatchAffine(a, b, function);
      if (!fused && function == Function::kMultiply) fused = MatchReciprocal(a, b);
      if (fused) return fused;
    }
  }
  return {};
}

}  // namespace ontrain
