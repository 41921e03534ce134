// The primitives of an optimizer's step: clipping, the check for NaN, and the fused updates.
#include "graph/updates.h"

#include <cstddef>
#include <optional>
#include <utility>

#include "graph/checks.h"
#include "graph/decompositions.h"
#include "graph/ops.h"

namespace ontrain {
namespace {

// An update's operands begin with the clipping factor and the coefficients.
constexpr size_t kFirstGradient = 2;

struct UpdateLayout {
  explicit UpdateLayout(const std::vector<Value>& operands)
      : parameters(static_cast<size_t>(operands[1].dim(0))),
        tensors_each((operands.size() - kFirstGradient - parameters) / parameters) {}

  // The position of a parameter's weights, which its moments follow.
  [[nodiscard]] size_t WeightsOf(size_t parameter) const {
    return kFirstGradient + parameters + (parameter * tensors_each);
  }

  size_t parameters;
  size_t tensors_each;
};

template <typename Coefficients>
std::vector<Value> AddUpdate(Op op, Attributes attributes, std::vector<Value> operands) {
  const UpdateLayout layout(operands);
  RequireShape(operands[0], {}, "The clipping factor");
  RequireShape(operands[1], {operands[1].dim(0), sizeof(Coefficients) / sizeof(float)}, "The coefficients");
  for (Value& operand : operands) operand = DenseFloats(operand, operand.shape(), "An operand of an update");
  std::vector<TensorType> outputs;
  for (size_t i = 0; i < layout.parameters * layout.tensors_each; ++i) {
    const Shape& shape = operands[kFirstGradient + (i / layout.tensors_each)].shape();
    RequireShape(operands[layout.WeightsOf(0) + i], shape, "A tensor that is updated");
    outputs.push_back({DataType::kFloat32, shape});
  }
  Graph& graph = operands[0].graph();
  return graph.Add(op, std::move(attributes), std::move(operands), std::move(outputs)).outputs;
}

}  // namespace

Value ParameterUpdate::Coefficient(int64_t index) const { return Pick(coefficients, 0, index); }

std::vector<Value> UpdateEach(const std::vector<Value>& operands, FunctionRef<void(ParameterUpdate&)> formula) {
  const UpdateLayout layout(operands);
  std::vector<Value> results;
  for (size_t i = 0; i < layout.parameters; ++i) {
    const Value* tensors = &operands[layout.WeightsOf(i)];
    ParameterUpdate update{.gradient = operands[kFirstGradient + i] * operands[0],
                           .weights = *tensors,
                           .moments = {tensors + 1, tensors + layout.tensors_each},
                           .coefficients = Pick(operands[1], 0, static_cast<int64_t>(i))};
    formula(update);
    results.push_back(update.weights);
    results.insert(results.end(), update.moments.begin(), update.moments.end());
  }
  return results;
}

Value ZeroIfTiny(Value moment) {
  Graph& graph = moment.graph();
  return Select(Less(Abs(moment), graph.Float(kTinyMoment)), graph.Float(0), moment);
}

template <>
std::vector<Value> Build<Op::kClipFactor>(Attributes attributes, std::vector<Value> inputs) {
  for (Value& input : inputs) input = DenseFloats(input, input.shape(), "A gradient");
  std::vector<TensorType> outputs = {{DataType::kFloat32, {}}, {DataType::kFloat32, {std::ssize(inputs)}}};
  Graph& graph = inputs[0].graph();
  return graph.Add(Op::kClipFactor, std::move(attributes), std::move(inputs), std::move(outputs)).outputs;
}

template <>
std::vector<Value> Build<Op::kCheckFinite>(Attributes attributes, std::vector<Value> inputs) {
  const Value x = DenseFloats(inputs[0], {std::ssize(std::get<FiniteCheck>(attributes).subjects)}, "What is checked");
  const Value y = DenseFloats(inputs[1], inputs[1].shape(), "What waits for a check");
  return x.graph().Add(Op::kCheckFinite, std::move(attributes), {x, y}, {{DataType::kFloat32, y.shape()}}).outputs;
}

template <>
std::vector<Value> Build<Op::kAdamUpdate>(Attributes attributes, std::vector<Value> inputs) {
  return AddUpdate<AdamCoefficients>(Op::kAdamUpdate, std::move(attributes), std::move(inputs));
}

template <>
std::vector<Value> Build<Op::kSgdUpdate>(Attributes attributes, std::vector<Value> inputs) {
  return AddUpdate<SgdCoefficients>(Op::kSgdUpdate, std::move(attributes), std::move(inputs));
}

template <>
std::vector<Value> Decompose<Op::kClipFactor>(const Attributes& attributes, const std::vector<Value>& inputs) {
  Graph& graph = inputs[0].graph();
  std::vector<Value> flags;
  for (const Value gradient : inputs) flags.push_back(Unsqueeze(SumAll(gradient * 0), 0));
  const std::optional<double> max_norm = std::get<Clipping>(attributes).max_norm;
  if (!max_norm) return {graph.Float(1), Concat(flags, 0)};

  // In units of the largest element, so that no square overflows.
  Value unit = graph.Float(1);
  for (const Value gradient : inputs) {
    unit = Maximum(unit, Reduce(Reducer::kMax, Abs(gradient), Iota(gradient.rank()), false));
  }
  Value squares = graph.Float(0);
  for (const Value gradient : inputs) squares = squares + SumAll((gradient / unit) * (gradient / unit));
  return {Minimum(graph.Float(1), (*max_norm / unit) / (Sqrt(squares) + (kClippingEpsilon / unit))), Concat(flags, 0)};
}

template <>
std::vector<Value> Decompose<Op::kAdamUpdate>(const Attributes& /*attributes*/, const std::vector<Value>& inputs) {
  return UpdateEach(inputs, [](ParameterUpdate& update) {
    enum : uint8_t { kBeta1, kGain1, kBeta2, kGain2, kKept, kRate, kEpsilon, kPenalty };
    const auto c = [&](int64_t index) { return update.Coefficient(index); };
    Value& w = update.weights;
    Value& m = update.moments[0];
    Value& v = update.moments[1];
    const Value g = update.gradient + (c(kPenalty) * w);
    m = ZeroIfTiny((c(kBeta1) * m) + (c(kGain1) * g));
    v = ZeroIfTiny((c(kBeta2) * v) + (c(kGain2) * g * g));
    w = (c(kKept) * w) - (c(kRate) * (m / (Sqrt(v) + c(kEpsilon))));
  });
}

template <>
std::vector<Value> Decompose<Op::kSgdUpdate>(const Attributes& attributes, const std::vector<Value>& inputs) {
  return UpdateEach(inputs, [&](ParameterUpdate& update) {
    enum : uint8_t { kRate, kMomentum, kPenalty };
    const auto c = [&](int64_t index) { return update.Coefficient(index); };
    Value direction = update.gradient + (c(kPenalty) * update.weights);
    if (!update.moments.empty()) {
      Value& velocity = update.moments[0];
      velocity = ZeroIfTiny((c(kMomentum) * velocity) + direction);
      direction = std::get<Momentum>(attributes).nesterov ? direction + (c(kMomentum) * velocity) : velocity;
    }
    update.weights = update.weights - (c(kRate) * direction);
  });
}

}  // namespace ontrain
