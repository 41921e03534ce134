#include "training/step/update.h"

#include <utility>

#include "training/step/update_plan.h"

namespace ontrain::training {

namespace {

using backend::Handle;

std::vector<GradientForm> FormsOf(const TrainingSpec& spec, const ByName<StoredGradient>& gradients) {
  std::vector<GradientForm> forms;
  for (const ParameterInfo& parameter : spec.parameters) {
    const auto found = gradients.find(parameter.name);
    if (found == gradients.end()) continue;
    forms.push_back({parameter.name, found->second.dense != nullptr});
    if (const Handle& rows = found->second.sparse.rows) forms.back().rows = rows->shape()[0];
  }
  return forms;
}

}  // namespace

Update::Update(Runner& runner, TrainingState& state, const ByName<StoredGradient>& gradients, backend::Job& job,
               const StepOptions& options)
    : state_(&state) {
  if (gradients.empty()) return;
  const OptimizerSpec& optimizer = runner.spec().optimizer;
  const double rate = options.rate_scale * state.optimizer.current().rate.value_or(0);
  const double proximal = options.proximal.value_or(optimizer.proximal);
  const UpdateForm form(optimizer, FormsOf(runner.spec(), gradients), proximal != 0);
  std::vector<float> coefficients;
  std::vector<float> shares;
  for (size_t i = 0; i < form.gradients.size(); ++i) {
    const std::string& name = form.gradients[i].parameter;
    const StateTensor<Handle>& weight = state.weights.tensors.at(name);
    const auto allocate = [&] { return state.backend->Allocate(DataType::kFloat32, weight.value->shape()); };
    Moments<Handle>& moments = moments_[name];
    if (const auto* earlier = state.optimizer.CurrentMoments(name)) moments = *earlier;
    while (moments.tensors.size() < optimizer.moments().count) job.Zero(moments.tensors.emplace_back(allocate()));
    for (const double number : optimizer.CoefficientsOf(name, rate, ++moments.steps, i >= form.whole)) {
      coefficients.push_back(static_cast<float>(number));
    }
    if (form.proximal) {
      Handle& anchor = anchors_[name] = weight.anchor;
      if (!anchor) job.Copy(weight.value, anchor = allocate());
    }
    if (!optimizer.ema) continue;
    // As in PyTorch, an average begins as the weights after their first update.
    Handle& average = averages_[name] = weight.average;
    shares.push_back(average ? static_cast<float>(1 - *optimizer.ema) : 1);
    if (!average) job.Zero(average = allocate());
  }

  const Shape table = {std::ssize(form.gradients), std::ssize(coefficients) / std::ssize(form.gradients)};
  Pass pass{.arguments = {{kCoefficients, Tensor::FromFloats(table, coefficients)}}};
  if (optimizer.ema) pass.arguments.push_back({kAverageShares, Tensor::FromFloats({std::ssize(shares)}, shares)});
  if (form.proximal) pass.arguments.push_back({kProximal, Tensor::FromFloats({}, {static_cast<float>(proximal)})});
  run_ = runner.Bind(runner.PrepareUpdate(form), pass);
  const auto bind = [&](Slot::Role role, FunctionRef<Handle(const Slot&)> tensor_of) {
    ForEachSlot(run_, role, [&](const Slot& slot, Handle& tensor) { tensor = tensor_of(slot); });
  };
  using enum Slot::Role;
  bind(kWeight, [&](const Slot& slot) {
    StateTensor<Handle>& weight = state.weights.tensors.at(slot.name);
    weight.edited = true;
    return weight.value;
  });
  bind(kGradient, [&](const Slot& slot) { return gradients.at(slot.name).dense; });
  bind(kGradientRows, [&](const Slot& slot) { return gradients.at(slot.name).sparse.rows; });
  bind(kRowIndices, [&](const Slot& slot) { return gradients.at(slot.name).sparse.indices; });
  bind(kMoment, [&](const Slot& slot) { return moments_.at(slot.name).tensors[slot.moment]; });
  bind(kAverage, [&](const Slot& slot) { return averages_.at(slot.name); });
  bind(kAnchor, [&](const Slot& slot) { return anchors_.at(slot.name); });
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
    if (anchors_.empty()) tensor.anchor = nullptr;
  }
  for (const auto& [name, anchor] : anchors_) state_->weights.tensors.at(name).anchor = anchor;
  for (const auto& [name, average] : averages_) state_->weights.tensors.at(name).average = average;
  ++state_->revision;
}

}  // namespace ontrain::training
