#include <algorithm>
#include <utility>

#include "base/error.h"
#include "graph/checks.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// The memory order in which to compute: that of the full-size float operands, and the plain one if any of them has it.
// This is what keeps a convolutional network channels-last from end to end.
Shape ChooseOrder(const std::vector<Value>& operands, const Shape& shape) {
  std::optional<Shape> chosen;
  for (const Value operand : operands) {
    if (operand.shape() != shape || !operand.is_float() || operand.node().constant) continue;
    Shape order = MemoryOrder(operand);
    if (!chosen || std::is_sorted(order.begin(), order.end())) chosen = std::move(order);
  }
  return chosen ? *chosen : Iota(std::ssize(shape));
}

Value Emit(Formula::Step step, std::vector<Value> operands) {
  Shape shape;
  for (const Value operand : operands) shape = BroadcastShapes(shape, operand.shape());
  // Axes along which every operand repeats are computed once.
  Shape distinct(shape.size(), 1);
  for (Value& operand : operands) {
    if (operand.node().op == Op::kBroadcast) operand = operand.node().inputs[0];
    distinct = BroadcastShapes(distinct, operand.shape());
  }
  const Shape order = ChooseOrder(operands, distinct);
  const int count = static_cast<int>(operands.size());
  for (int i = 0; i < count; ++i) {
    operands[i] = Transpose(BroadcastTo(operands[i], distinct), order);
    step.operands[i] = i;
  }
  Graph& graph = operands[0].graph();
  const Node& node = graph.Add(Op::kElementwise, Formula{{step}, {count}}, std::move(operands),
                               {{step.type, Permute(distinct, order)}});
  return BroadcastTo(Transpose(node.outputs[0], InversePermutation(order)), shape);
}

DataType ResultType(Function function, const std::vector<Value>& operands) {
  if (function == Function::kSelect) {
    if (operands[0].type() != DataType::kBool) {
      Fail(ErrorCode::kInvalidArgument, "A condition must be bool, not ", NameOf(operands[0].type()), ".");
    }
    RequireSameType(operands[1], operands[2]);
    return operands[1].type();
  }
  RequireSameType(operands.front(), operands.back());
  if (TraitsOf(function).float_only) RequireFloat(operands[0], Text("The input of ", NameOf(function)).c_str());
  return IsComparison(function) ? DataType::kBool : operands[0].type();
}

// The operand that the function leaves as it is, as in x * 1, or null.
Value UnchangedOperand(Function function, const std::vector<Value>& operands) {
  const bool sums = function == Function::kAdd || function == Function::kSubtract;
  const bool scales = function == Function::kMultiply || function == Function::kDivide;
  if (!sums && !scales) return {};
  const double neutral = sums ? 0 : 1;
  if (UniformValue(operands[1]) == neutral) return operands[0];
  const bool commutes = function == Function::kAdd || function == Function::kMultiply;
  return commutes && UniformValue(operands[0]) == neutral ? operands[1] : Value();
}

Value Like(Value x, double number) { return x.graph().Scalar(x.type(), number); }

}  // namespace

Value Apply(Function function, std::vector<Value> operands, Bounds bounds) {
  const DataType type = ResultType(function, operands);
  if (const Value unchanged = UnchangedOperand(function, operands)) {
    return BroadcastTo(unchanged, BroadcastShapes(operands[0].shape(), operands[1].shape()));
  }
  return Emit({function, type, {-1, -1, -1}, bounds}, std::move(operands));
}

Value Cast(Value x, DataType type) {
  return x.type() == type ? x : Emit({Function::kCast, type, {-1, -1, -1}, {}}, {x});
}

Value Widen(Value x) {
  return IsHalf(x.type()) ? x.graph().Add(Op::kWiden, {}, {x}, {{DataType::kFloat32, x.shape()}}).outputs[0] : x;
}

Value Select(Value condition, Value if_true, Value if_false) {
  return Apply(Function::kSelect, {condition, if_true, if_false});
}

Value Clamp(Value x, Bounds bounds) { return bounds.unbounded() ? x : Apply(Function::kClamp, {x}, bounds); }

Value Power(Value x, Value exponent) {
  RequireSameType(x, exponent);
  const std::optional<double> power = x.is_float() ? UniformValue(exponent) : std::nullopt;
  x = BroadcastTo(x, BroadcastShapes(x.shape(), exponent.shape()));
  if (power == 1) return x;
  if (power == 2) return x * x;
  if (power == 3) return x * x * x;
  if (power == -1) return 1 / x;
  if (power == 0.5) return Sqrt(x);
  if (power == -0.5) return 1 / Sqrt(x);
  return Apply(Function::kPower, {x, exponent});
}

std::optional<Function> FunctionOf(Value x) {
  if (x.node().op != Op::kElementwise) return std::nullopt;
  return x.node().As<Formula>().steps[0].function;
}

Value operator+(Value a, Value b) { return Apply(Function::kAdd, {a, b}); }
Value operator-(Value a, Value b) { return Apply(Function::kSubtract, {a, b}); }
Value operator*(Value a, Value b) { return Apply(Function::kMultiply, {a, b}); }
Value operator/(Value a, Value b) { return Apply(Function::kDivide, {a, b}); }
Value operator+(Value a, double b) { return a + Like(a, b); }
Value operator-(Value a, double b) { return a - Like(a, b); }
Value operator*(Value a, double b) { return a * Like(a, b); }
Value operator/(Value a, double b) { return a / Like(a, b); }
Value operator+(double a, Value b) { return Like(b, a) + b; }
Value operator-(double a, Value b) { return Like(b, a) - b; }
Value operator*(double a, Value b) { return Like(b, a) * b; }
Value operator/(double a, Value b) { return Like(b, a) / b; }
Value operator-(Value x) { return Apply(Function::kNegate, {x}); }

Value Maximum(Value a, Value b) { return Apply(Function::kMaximum, {a, b}); }
Value Minimum(Value a, Value b) { return Apply(Function::kMinimum, {a, b}); }
Value Equal(Value a, Value b) { return Apply(Function::kEqual, {a, b}); }
Value Less(Value a, Value b) { return Apply(Function::kLess, {a, b}); }
Value LessEqual(Value a, Value b) { return Apply(Function::kLessEqual, {a, b}); }
Value Not(Value x) { return Equal(x, Like(x, 0)); }
Value And(Value a, Value b) { return Minimum(a, b); }
Value Or(Value a, Value b) { return Maximum(a, b); }
Value Abs(Value x) { return Apply(Function::kAbs, {x}); }
Value Exp(Value x) { return Apply(Function::kExp, {x}); }
Value Log(Value x) { return Apply(Function::kLog, {x}); }
Value Sqrt(Value x) { return Apply(Function::kSqrt, {x}); }
Value Tanh(Value x) { return Apply(Function::kTanh, {x}); }
Value Sigmoid(Value x) { return Apply(Function::kSigmoid, {x}); }
Value Softplus(Value x) { return Apply(Function::kSoftplus, {x}); }
Value Relu(Value x) { return x.is_float() ? Clamp(x, {.low = 0}) : Maximum(x, Like(x, 0)); }

}  // namespace ontrain
