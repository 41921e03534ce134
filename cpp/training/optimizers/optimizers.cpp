#include "training/optimizers/optimizers.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "formats/hash.h"
#include "graph/ops.h"
#include "graph/updates.h"
#include "training/own_properties.h"

namespace ontrain::training {
namespace {

// A mean square below kTinyMoment is kept as zero, so its root is known only to be below this. Dividing by less would
// turn a weight whose gradient is zero, or nearly so, into NaN.
double EpsilonOf(const OptimizerSpec& optimizer) {
  return std::max(optimizer["epsilon"], std::sqrt(double{kTinyMoment}));
}

// torch.optim.Adam, or with `kDecoupled` torch.optim.AdamW, as an AdamCoefficients. "lateDecay" adds epsilon before
// the bias correction and decays the weights after the update, and "uncorrected" leaves the correction out.
template <bool kDecoupled>
std::vector<double> CoefficientsOfAdam(const OptimizerSpec& adam, const UpdateSettings& update) {
  const auto [rate, weight_decay, step, by_rows] = update;
  const double beta1 = adam["beta1"];
  const double beta2 = adam["beta2"];
  const bool late = adam["lateDecay"] != 0;
  const bool corrects = adam["uncorrected"] == 0;
  const double first_correction = corrects ? 1 - std::pow(beta1, static_cast<double>(step)) : 1;
  const double second_correction = corrects ? std::sqrt(1 - std::pow(beta2, static_cast<double>(step))) : 1;
  const bool shrinks = kDecoupled || late;
  const double kept = shrinks ? 1 - (rate * weight_decay) : 1;
  return {beta1, 1 - beta1, beta2, 1 - beta2, kept, rate * second_correction / first_correction * (late ? kept : 1),
          // torch.optim.SparseAdam, too, adds it before the correction.
          EpsilonOf(adam) * (late || by_rows ? 1 : second_correction), shrinks ? 0 : weight_decay};
}

template <bool kDecoupled>
OptimizerRule Adam() {
  return {
      .name = kDecoupled ? "adamw" : "adam",
      .default_weight_decay = kDecoupled ? 0.01 : 0,
      .settings = {{"beta1", 0.9, Range::kBelowOne},
                   {"beta2", 0.999, Range::kBelowOne},
                   {"epsilon", 1e-8, Range::kNotNegative},
                   {"lateDecay", 0, Range::kFlag},
                   {"uncorrected", 0, Range::kFlag}},
      .moments = [](const OptimizerSpec&) { return MomentLayout{"adam", 2}; },
      .coefficients = CoefficientsOfAdam<kDecoupled>,
      .update = [](const OptimizerSpec&,
                   const std::vector<Value>& operands) { return Build<Op::kAdamUpdate>({}, operands); },
  };
}

// torch.optim.SGD without dampening.
OptimizerRule Sgd() {
  return {
      .name = "sgd",
      .default_weight_decay = 0,
      .settings = {{"momentum", 0, Range::kNotNegative}, {"nesterov", 0, Range::kFlag}},
      .moments = [](const OptimizerSpec& sgd) { return MomentLayout{"sgd", sgd["momentum"] != 0 ? 1U : 0U}; },
      .coefficients =
          [](const OptimizerSpec& sgd, const UpdateSettings& update) {
            return std::vector{update.rate, sgd["momentum"], update.weight_decay};
          },
      .update =
          [](const OptimizerSpec& sgd, const std::vector<Value>& operands) {
            return Build<Op::kSgdUpdate>(Momentum{.nesterov = sgd["nesterov"] != 0}, operands);
          },
      .check =
          [](const OptimizerSpec& sgd) {
            if (sgd["nesterov"] != 0)
              RequireRange("With nesterov, options.optimizer.momentum", sgd["momentum"], Range::kPositive);
          },
  };
}

// torch.optim.RMSprop. Its moments are the mean square, the mean if it is centered, and the velocity if it has
// momentum.
OptimizerRule RmsProp() {
  enum : uint8_t { kRate, kAlpha, kGain, kEpsilon, kMomentum, kPenalty };
  const auto moments = [](const OptimizerSpec& rms) {
    const size_t velocities = rms["momentum"] != 0 ? 1 : 0;
    return rms["centered"] != 0 ? MomentLayout{"rmsprop.centered", 2 + velocities}
                                : MomentLayout{"rmsprop", 1 + velocities};
  };
  const auto coefficients = [](const OptimizerSpec& rms, const UpdateSettings& update) {
    return std::vector{update.rate,    rms["alpha"],    1 - rms["alpha"],
                       EpsilonOf(rms), rms["momentum"], update.weight_decay};
  };
  const auto update = [](const OptimizerSpec& rms, const std::vector<Value>& operands) {
    return UpdateEach(operands, [&](ParameterUpdate& parameter) {
      const auto c = [&](int64_t index) { return parameter.Coefficient(index); };
      const auto average = [&](Value& mean, Value x) { return mean = ZeroIfTiny((c(kAlpha) * mean) + (c(kGain) * x)); };
      const Value g = parameter.gradient + (c(kPenalty) * parameter.weights);
      Value variance = average(parameter.moments[0], g * g);
      if (rms["centered"] != 0) {
        const Value mean = average(parameter.moments[1], g);
        // Under a steady gradient, rounding can take the difference below zero.
        variance = Relu(variance - (mean * mean));
      }
      Value direction = g / (Sqrt(variance) + c(kEpsilon));
      if (rms["momentum"] != 0) {
        Value& velocity = parameter.moments.back();
        direction = velocity = ZeroIfTiny((c(kMomentum) * velocity) + direction);
      }
      parameter.weights = parameter.weights - (c(kRate) * direction);
    });
  };
  return {.name = "rmsprop",
          .default_weight_decay = 0,
          .settings = {{"alpha", 0.99, Range::kBelowOne},
                       {"epsilon", 1e-8, Range::kNotNegative},
                       {"momentum", 0, Range::kNotNegative},
                       {"centered", 0, Range::kFlag}},
          .moments = moments,
          .coefficients = coefficients,
          .update = update};
}

}  // namespace

std::span<const OptimizerRule> OptimizerRules() {
  static const std::vector<OptimizerRule> rules = {Adam<true>(), Adam<false>(), Sgd(), RmsProp()};
  return rules;
}

double OptimizerSpec::WeightDecayOf(const std::string& parameter) const {
  const auto found = overrides.find(parameter);
  return found != overrides.end() ? found->second.weight_decay.value_or(weight_decay) : weight_decay;
}

std::vector<double> OptimizerSpec::CoefficientsOf(const std::string& parameter, double rate, int64_t step,
                                                  bool by_rows) const {
  const auto found = overrides.find(parameter);
  const double scale = found != overrides.end() ? found->second.rate_scale.value_or(1) : 1;
  return rule->coefficients(*this, {rate * scale, WeightDecayOf(parameter), step, by_rows});
}

std::string OptimizerSpec::Describe() const {
  std::string text = rule->name;
  const auto add = [&](std::string_view name, double value) { text += Text(" ", name, "=", ExactText(value)); };
  add("learningRate", learning_rate.value_or(kDefaultLearningRate));
  add("weightDecay", weight_decay);
  if (max_grad_norm) add("maxGradNorm", *max_grad_norm);
  for (const Setting& setting : rule->settings) {
    const double value = settings.at(setting.name);
    if (setting.range != Range::kFlag) add(setting.name, value);
    if (setting.range == Range::kFlag && value != 0) text += Text(" ", setting.name);
  }
  if (ema) add("ema", *ema);
  if (sparse) text += " sparse";
  if (proximal != 0) add("proximal", proximal);
  // Every parameter's settings would be too long to read.
  Hasher groups;
  for (const auto& [name, own] : overrides) {
    const std::string entry = Text(name, " ", ExactText(own.rate_scale.value_or(1)), " ",
                                   ExactText(own.weight_decay.value_or(weight_decay)), "\n");
    groups.Write(std::as_bytes(std::span(entry)));
  }
  return overrides.empty() ? text : Text(text, " groups=#", static_cast<uint32_t>(groups.Digest()));
}

}  // namespace ontrain::training
