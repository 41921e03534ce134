#include "training/passes/optimizer.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/error.h"
#include "kernels/optimizer.h"

namespace ontrain::training {
namespace {

using kernels::AdamRule;

// As torch.nn.utils.clip_grad_norm_.
float ClippingScale(const OptimizerOptions& options, std::span<const Update> updates) {
  std::vector<std::span<const float>> gradients;
  for (const Update& update : updates) gradients.emplace_back(update.gradient->values<float>());
  const double norm = std::sqrt(kernels::SumOfSquares(gradients));
  for (size_t i = 0; !std::isfinite(norm) && i < updates.size(); ++i) {
    if (std::isfinite(kernels::SumOfSquares({&gradients[i], 1}))) continue;
    Fail(ErrorCode::kNonFinite, "The gradient of \"", *updates[i].name, "\" is not finite, so the weights were not ",
         "changed. Check the data for NaN, or lower the learning rate. After trainStep, call lazyResetGrad to go on.");
  }
  return options.max_grad_norm ? static_cast<float>(std::min(1.0, *options.max_grad_norm / (norm + 1e-6))) : 1;
}

void ApplySgd(const OptimizerOptions& options, double rate, std::span<const Update> updates, float scale) {
  std::vector<kernels::SgdUpdate> work;
  for (const auto& [name, parameter, gradient] : updates) {
    float* velocity = options.momentum != 0 ? parameter->moments[0].data<float>() : nullptr;
    work.push_back({parameter->value.data<float>(), gradient->data<float>(), velocity, gradient->size(), rate,
                    options.momentum, options.weight_decay.value_or(0), options.nesterov});
  }
  kernels::ApplySgd(work, scale);
}

void ApplyAdam(const OptimizerOptions& options, double rate, std::span<const Update> updates, float scale) {
  AdamRule rule = options.type == OptimizerType::kAdamW ? AdamRule::kDecoupledDecay : AdamRule::kCoupledDecay;
  if (options.late_decay) rule = AdamRule::kLateDecay;
  std::vector<kernels::AdamUpdate> work;
  for (const auto& [name, parameter, gradient] : updates) {
    work.push_back({parameter->value.data<float>(), gradient->data<float>(), parameter->moments[0].data<float>(),
                    parameter->moments[1].data<float>(), gradient->size(), rule, rate, options.beta1, options.beta2,
                    options.epsilon, options.weight_decay.value_or(0), parameter->steps + 1, options.correct_bias});
  }
  kernels::ApplyAdam(work, scale);
}

void AllocateMoments(size_t count, StateTensor& parameter) {
  std::vector<Tensor> moments(count);
  for (Tensor& moment : moments) moment = Tensor::Zeros(DataType::kFloat32, parameter.value.shape());
  parameter.moments = std::move(moments);
  parameter.steps = 0;
}

}  // namespace

size_t MomentCount(const OptimizerOptions& options) {
  if (options.type != OptimizerType::kSgd) return 2;
  return options.momentum != 0 ? 1 : 0;
}

void ApplyUpdates(const OptimizerOptions& options, double rate, std::span<const Update> updates) {
  const float scale = ClippingScale(options, updates);
  const size_t count = MomentCount(options);
  std::vector<StateTensor*> first_updated;
  for (const Update& update : updates) {
    if (update.parameter->moments.size() < count) first_updated.push_back(update.parameter);
  }
  try {
    for (StateTensor* parameter : first_updated) AllocateMoments(count, *parameter);
    (options.type == OptimizerType::kSgd ? ApplySgd : ApplyAdam)(options, rate, updates, scale);
  } catch (...) {
    // Running out of memory gives back what it took.
    for (StateTensor* parameter : first_updated) parameter->moments.clear();
    throw;
  }
  for (const Update& update : updates) {
    ++update.parameter->steps;
    update.parameter->edited = true;
  }
}

}  // namespace ontrain::training
