#include "training/step/update.h"

#include <utility>

#include "training/step/update_plan.h"

namespace ontrain::training {

Update::Update(Runner& runner, TrainingState& state, const ByName<backend::Handle>& gradients, backend::Job& job,
               double rate_scale)
    : state_(&state) {
  const OptimizerSpec& optimizer = runner.spec().optimizer;
  const double rate = rate_scale * state.optimizer.current().rate.value_or(0);
  Names parameters;
  std::vector<float> coefficients;
  std::vector<float> shares;
  for (const ParameterInfo& parameter : runner.spec().parameters) {
    if (!gradients.contains(parameter.name)) continue;
    parameters.push_back(parameter.name);
    Moments<backend::Handle>& moments = moments_[parameter.name];
    if (const auto* earlier = state.optimizer.CurrentMoments(parameter.name)) moments = *earlier;
    while (moments.tensors.size() < optimizer.moments().count) {
      job.Zero(moments.tensors.emplace_back(state.backend->Allocate(DataType::kFloat32, parameter.dims)));
    }
    for (const double number : optimizer.CoefficientsOf(parameter.name, rate, ++moments.steps)) {
      coefficients.push_back(static_cast<float>(number));
    }
    if (!optimizer.ema) continue;
    // As in PyTorch, an average begins as the weights after their first update.
    backend::Handle& average = averages_[parameter.name] = state.weights.tensors.at(parameter.name).average;
    shares.push_back(average ? static_cast<float>(1 - *optimizer.ema) : 1);
    if (!average) job.Zero(average = state.backend->Allocate(DataType::kFloat32, parameter.dims));
  }
  if (parameters.empty()) return;

  const Shape table = {std::ssize(parameters), std::ssize(coefficients) / std::ssize(parameters)};
  Pass pass{.arguments = {{kCoefficients, Tensor::FromFloats(table, coefficients)}}};
  if (optimizer.ema) pass.arguments.push_back({kAverageShares, Tensor::FromFloats({std::ssize(shares)}, shares)});
  run_ = runner.Bind(runner.PrepareUpdate(parameters), pass);
  ForEachSlot(run_, Slot::Role::kWeight, [&](const Slot& slot, backend::Handle& tensor) {
    StateTensor<backend::Handle>& weight = state.weights.tensors.at(slot.name);
    weight.edited = true;
    tensor = weight.value;
  });
  ForEachSlot(run_, Slot::Role::kGradient,
              [&](const Slot& slot, backend::Handle& tensor) { tensor = gradients.at(slot.name); });
  ForEachSlot(run_, Slot::Role::kMoment, [&](const Slot& slot, backend::Handle& tensor) {
    tensor =
        slot.moment < optimizer.moments().count ? moments_.at(slot.name).tensors[slot.moment] : averages_.at(slot.name);
  });
}

void Update::AddTo(backend::Job& job) const {
  if (run_.plan) job.Run(run_);
}

void Update::Commit() {
  if (!run_.plan) {
    // No weight has changed, so only the schedule moves on.
    ++state_->optimizer.current().step;
    return;
  }
  ++state_->optimizer.Change().step;
  // Merging moves the entries of the other parameters over, and allocates nothing.
  moments_.merge(state_->optimizer.moments);
  state_->optimizer.moments = std::move(moments_);
  for (auto& [name, tensor] : state_->weights.tensors) {
    // An average that nothing keeps up would hide what is learned.
    if (tensor.average && (averages_.empty() || !state_->optimizer.current().trainable.contains(name)))
      tensor.average = nullptr;
  }
  for (const auto& [name, average] : averages_) state_->weights.tensors.at(name).average = average;
  ++state_->revision;
}

}  // namespace ontrain::training
