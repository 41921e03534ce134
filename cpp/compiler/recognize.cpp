#include "compiler/recognize.h"

#include "compiler/patterns.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

Value BeforeBroadcast(Value value) { return value.node().op == Op::kBroadcast ? value.node().inputs[0] : value; }

}  // namespace

std::optional<Operands> OperandsOf(Value value, Function function) {
  if (FunctionOf(value) != function) return std::nullopt;
  return Operands{BeforeBroadcast(value.node().inputs.front()), BeforeBroadcast(value.node().inputs.back())};
}

std::optional<Shifted> AsShifted(Value value) {
  const std::optional<Operands> terms = OperandsOf(value, Function::kAdd);
  if (!terms) return std::nullopt;
  if (const std::optional<double> amount = UniformValue(terms->second)) return Shifted{terms->first, *amount};
  if (const std::optional<double> amount = UniformValue(terms->first)) return Shifted{terms->second, *amount};
  return std::nullopt;
}

Value Recognize(Value value) {
  if (const Value attention = MatchAttention(value)) return attention;
  // Elementwise operations are computed in memory order, under one transpose.
  const bool transposed = value.node().op == Op::kTranspose;
  const Value computed = transposed ? value.node().inputs[0] : value;
  if (!computed.is_float() || computed.node().constant || computed.size() == 0 || !FunctionOf(computed)) return value;
  Value fused = MatchActivation(computed);
  if (!fused) fused = MatchNorm(computed);
  if (!fused) fused = MatchLogSigmoid(computed);
  if (!fused || fused.shape() != computed.shape()) return value;
  return transposed ? Transpose(fused, value.node().As<Permutation>().axes) : fused;
}

}  // namespace ontrain
