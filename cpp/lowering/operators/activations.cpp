#include <algorithm>
#include <cctype>

#include "lowering/operators/clamps.h"
#include "lowering/operators/common.h"
#include "lowering/scope.h"

namespace ontrain::lowering {
namespace {

Value IsAbove(Value x, double threshold) { return Less(ScalarLike(x, threshold), x); }
Value HardSigmoid(Value x, float alpha, float beta) { return Clamp((x * alpha) + beta, {0, 1}); }

// x where it is positive, else scale * (exp(x / width) - 1). The unused exponentials must not overflow, or their zero
// gradient would become NaN.
Value ExponentialLinear(Value x, float scale, float width) {
  const Value positive = IsAbove(x, 0);
  return Select(positive, x, (Exp(Select(positive, ScalarLike(x, 0), x) / width) - 1.0) * scale);
}

Value Swish(Value x, float alpha) { return alpha == 1 ? Apply(Function::kSilu, {x}) : x * Sigmoid(x * alpha); }

struct NamedActivation {
  std::string_view name;
  Value (*apply)(Value x, float alpha, float beta);
  // The defaults of the parameters that it has.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};

constexpr NamedActivation kActivations[] = {
    {"Affine", [](Value x, float alpha, float beta) { return (x * alpha) + beta; }, 1, 0},
    {"Celu", [](Value x, float alpha, float) { return ExponentialLinear(x, alpha, alpha); }, 1},
    {"Clip", [](Value x, float low, float high) { return Clamp(x, {low, high}); }, -kInfinity, kInfinity},
    {"Elu", [](Value x, float alpha, float) { return ExponentialLinear(x, alpha, 1); }, 1},
    {"HardSigmoid", HardSigmoid, 0.2F, 0.5F},
    {"HardSwish", [](Value x, float, float) { return x * HardSigmoid(x, 1.0F / 6, 0.5F); }},
    {"LeakyRelu", [](Value x, float alpha, float) { return Select(IsAbove(x, 0), x, x * alpha); }, 0.01F},
    {"Mish", [](Value x, float, float) { return x * Tanh(Softplus(x)); }},
    {"Relu", [](Value x, float, float) { return Relu(x); }},
    {"ScaledTanh", [](Value x, float alpha, float beta) { return Tanh(x * beta) * alpha; }, 1, 1},
    {"Selu", [](Value x, float alpha, float gamma) { return ExponentialLinear(x, alpha, 1) * gamma; }, 1.67326319F,
     1.05070102F},
    {"Sigmoid", [](Value x, float, float) { return Sigmoid(x); }},
    {"Softplus", [](Value x, float, float) { return Softplus(x); }},
    {"Softsign", [](Value x, float, float) { return x / (Abs(x) + 1.0); }},
    {"Tanh", [](Value x, float, float) { return Tanh(x); }},
    {"ThresholdedRelu", [](Value x, float alpha, float) { return Select(IsAbove(x, alpha), x, ScalarLike(x, 0)); }, 1},
};

void LowerActivation(Call& call) {
  const Activation activation = Activation::Named(
      call.row().name, [&] { return call.OptionalFloat("alpha"); },
      [&] { return call.OptionalFloat(call.row().name == "Selu" ? "gamma" : "beta"); });
  call.Return(activation(call.Input(0)));
}

void LowerPRelu(Call& call) {
  const Value x = call.Input(0);
  call.Return(Select(IsAbove(x, 0), x, x * call.Input(1)));
}

void LowerShrink(Call& call) {
  const Value x = call.Input(0);
  const Value shrunk = x - (Apply(Function::kSign, {x}) * call.Float("bias", 0));
  call.Return(Select(IsAbove(Abs(x), call.Float("lambd", 0.5F)), shrunk, ScalarLike(x, 0)));
}

template <Function kFunction>
void LowerBiasedGelu(Call& call) {
  call.Return(Apply(kFunction, {AddOptional(call.Input(0), call.Optional(1))}));
}

void LowerGelu(Call& call) {
  const bool approximate = call.String("approximate", "none") == "tanh";
  call.Return(Apply(approximate ? Function::kGeluTanh : Function::kGelu, {call.Input(0)}));
}

Value Hardmax(Value x, int64_t axis) {
  if (x.size() == 0) return x;
  const Value positions = AlongAxis(Arange(x.graph(), x.dim(axis)), static_cast<int>(axis), x.rank());
  return Cast(Equal(TopPositions(x, axis, 1, true), positions), x.type());
}

template <Value (*kBuild)(Value, int64_t)>
void LowerAlongAxis(Call& call) {
  const Value x = call.Input(0);
  call.Return(kBuild(x, NormalizeAxis(call.Int("axis", -1), x.rank())));
}

// Before opset 13, `axis` and all the axes after it count as one.
template <Value (*kBuild)(Value, int64_t)>
void LowerFromAxis(Call& call) {
  const Value x = call.Input(0);
  const int axis = NormalizeAxis(call.Int("axis", 1), x.rank());
  call.Return(Reshape(kBuild(MergeAxes(x, axis, x.rank()), axis), x.shape()));
}

float DropoutRatio(const Call& call) {
  if (!call.scope().job().options.dropout_key) return 0;
  // A constant `training_mode` says only how the model was exported. One that is fed is a switch for its user.
  if (call.Has(2) && !call.Input(2).node().constant && call.ReadInt(2) == 0) return 0;
  const float ratio = call.Has(1) ? call.ReadFloat(1) : call.Float("ratio", 0.5F);
  Check(ratio >= 0 && ratio < 1, "The ratio ", ratio, " is outside [0, 1).");
  return ratio;
}

void LowerDropout(Call& call) {
  const Value x = call.Input(0);
  const float ratio = DropoutRatio(call);
  const Value key = call.scope().job().options.dropout_key;
  const uint64_t stream = call.scope().StreamOf(call.node()) + static_cast<uint64_t>(call.Int("seed", 0));
  const Value mask =
      ratio == 0 ? Full(call.graph(), DataType::kBool, x.shape(), 1) : RandomMask(key, stream, x.shape(), ratio);
  call.Return(ratio == 0 ? x : Dropout(x, mask, ratio));
  if (call.Wants(1)) call.Set(1, call.opset() < 10 ? Cast(mask, x.type()) : mask);
}

constexpr Operator kRows[] = {
    Is(Kind::kActivation, {"Celu", 12, "g", "alpha", LowerActivation}),
    Is(Kind::kActivation, {"Clip", 6, "g", "min max", LowerClip}),
    Is(Kind::kActivation, {"Clip", 11, "gkk", "", LowerClip}),
    Is(Kind::kDropout, {"Dropout", 7, "g", "ratio", LowerDropout}),
    Is(Kind::kDropout, {"Dropout", 12, "gcc", "seed", LowerDropout}),
    Is(Kind::kActivation, {"Elu", 1, "g", "alpha", LowerActivation}),
    Is(Kind::kActivation, {"Gelu", 20, "g", "approximate=none|tanh", LowerGelu}),
    {"Hardmax", 1, "n", "axis", LowerFromAxis<Hardmax>},
    {"Hardmax", 13, "n", "axis", LowerAlongAxis<Hardmax>},
    Is(Kind::kActivation, {"HardSigmoid", 1, "g", "alpha beta", LowerActivation}),
    Is(Kind::kActivation, {"HardSwish", 14, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"LeakyRelu", 1, "g", "alpha", LowerActivation}),
    Is(Kind::kActivation, {"LogSoftmax", 1, "g", "axis", LowerFromAxis<LogSoftmax>}),
    Is(Kind::kActivation, {"LogSoftmax", 13, "g", "axis", LowerAlongAxis<LogSoftmax>}),
    Is(Kind::kActivation, {"Mish", 18, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"PRelu", 7, "gb", "", LowerPRelu}),
    Is(Kind::kActivation, {"Relu", 1, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"Selu", 6, "g", "alpha gamma", LowerActivation}),
    Is(Kind::kActivation, {"Shrink", 9, "g", "bias lambd", LowerShrink}),
    Is(Kind::kActivation, {"Sigmoid", 1, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"Softmax", 1, "g", "axis", LowerFromAxis<Softmax>}),
    Is(Kind::kActivation, {"Softmax", 13, "g", "axis", LowerAlongAxis<Softmax>}),
    Is(Kind::kActivation, {"Softplus", 1, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"Softsign", 1, "g", "", LowerActivation}),
    Is(Kind::kActivation,
       {"Swish", 24, "g", "alpha", [](Call& call) { call.Return(Swish(call.Input(0), call.Float("alpha", 1))); }}),
    Is(Kind::kActivation, {"Tanh", 1, "g", "", LowerActivation}),
    Is(Kind::kActivation, {"ThresholdedRelu", 10, "g", "alpha", LowerActivation}),
    Is(Kind::kActivation, {"BiasGelu", 1, "gb", "", LowerBiasedGelu<Function::kGelu>, kMicrosoftDomain}),
    Is(Kind::kActivation, {"FastGelu", 1, "gb", "", LowerBiasedGelu<Function::kGeluTanh>, kMicrosoftDomain}),
    Is(Kind::kActivation, {"Gelu", 1, "g", "", LowerGelu, kMicrosoftDomain}),
    Is(Kind::kActivation,
       {"QuickGelu", 1, "g", "alpha",
        [](Call& call) { call.Return(Swish(call.Input(0), call.Float("alpha", 1.702F))); }, kMicrosoftDomain}),
};

}  // namespace

Activation Activation::Named(std::string_view name, NextParameter alpha, NextParameter beta) {
  // Exporters differ in the case of these names.
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const NamedActivation& known : kActivations) {
    if (!std::equal(name.begin(), name.end(), known.name.begin(), known.name.end(), same_letter)) continue;
    return {known.apply, known.alpha ? alpha().value_or(*known.alpha) : 0,
            known.beta ? beta().value_or(*known.beta) : 0, known.name};
  }
  Fail(ErrorCode::kUnsupported, "The activation \"", name, "\" is not supported.");
}

Family ActivationOperators() { return kRows; }

}  // namespace ontrain::lowering
