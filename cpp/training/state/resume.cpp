#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "formats/hash.h"
#include "training/model/edits.h"
#include "training/state/training_state.h"

namespace ontrain::training {
namespace {

template <typename... Parts>
[[noreturn]] void FailOnTensor(const std::string& name, const Parts&... parts) {
  Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint does not fit this model: \"", name, "\" ", parts...,
       ". Use the model, head and LoRA settings that it was saved with.");
}

void TakeValue(const std::string& name, StateTensor& live, const StateTensor& saved) {
  if (!saved.value.has_data()) {
    if (saved.file_hash == (live.edited ? HashTensor(live.value) : live.file_hash)) return;
    FailOnTensor(name, "is frozen and was not saved, and its values here are not those that it had");
  }
  if (!live.value.has_data()) {
    if (HashTensor(saved.value) == live.file_hash) return;
    FailOnTensor(name, "is quantized, and its values here are not the saved ones");
  }
  const Tensor& value = saved.value;
  if (value.type() == live.value.type() && IsSmallerHead(name, value.shape(), live.value.shape())) {
    live.value = WithLeadingRows(live.value, value);
  } else if (value.type() == live.value.type() && value.shape() == live.value.shape()) {
    live.edited = live.edited || !(value == live.value);
    live.value = value;
  } else {
    FailOnTensor(name, "is ", NameOf(value.type()), " ", value.shape(), " in the checkpoint, but ",
                 NameOf(live.value.type()), " ", live.value.shape(), " here");
  }
}

void TakeOptimizerState(StateTensor& live, const StateTensor& saved) {
  const bool grown = live.value.shape() != saved.value.shape();
  if (!grown) live.best = saved.best;
  if (!live.trainable) return;
  live.steps = saved.steps;
  for (const Tensor& moment : saved.moments) {
    live.moments.push_back(grown ? WithLeadingRows(Tensor::Zeros(DataType::kFloat32, live.value.shape()), moment)
                                 : moment);
  }
}

// Another program does not say whose moments they are, but Adam has two.
bool HasSameOptimizer(const RunState& live, const TrainingState& saved) {
  if (!saved.run.optimizer.empty()) return saved.run.optimizer == live.optimizer;
  return std::all_of(saved.tensors.begin(), saved.tensors.end(), [&](const auto& entry) {
    return entry.second.moments.empty() || (entry.second.moments.size() == 2) == (live.optimizer == "adam");
  });
}

void TakeRun(RunState& live, const RunState& saved, bool same_optimizer) {
  live.progress = saved.progress;
  live.step = same_optimizer ? saved.step : 0;
  if (saved.seed) {
    live.seed = saved.seed;
    live.passes = saved.passes;
  }
  // A rate in the options that is not the one that the run began with is meant to take over.
  const bool same_rate =
      !live.requested_rate || live.requested_rate == saved.requested_rate.value_or(kDefaultLearningRate);
  if (live.schedule && live.schedule != saved.schedule) {
    if (live.step > 0) live.rate = live.schedule->RateAt(live.step);
  } else if (same_optimizer && same_rate && saved.rate) {
    live.requested_rate = saved.requested_rate;
    live.rate = saved.rate;
    live.schedule = saved.schedule;
    live.schedule_restored = true;
  }
}

}  // namespace

void Resume(TrainingState& live, const TrainingState& saved) {
  for (const auto& [name, tensor] : saved.tensors) {
    if (!live.tensors.contains(name)) FailOnTensor(name, "is in the checkpoint, but not here");
  }
  const bool same_optimizer = HasSameOptimizer(live.run, saved);
  for (auto& [name, tensor] : live.tensors) {
    tensor.moments.clear();
    tensor.steps = 0;
    tensor.best = {};
    const auto found = saved.tensors.find(name);
    if (found == saved.tensors.end()) {
      // Layers may be added, and so may a constant that is to be trained from now on.
      if (saved.complete && tensor.required) FailOnTensor(name, "is not in the checkpoint");
      continue;
    }
    if (!saved.nominal) TakeValue(name, tensor, found->second);
    if (same_optimizer) TakeOptimizerState(tensor, found->second);
  }
  TakeRun(live.run, saved.run, same_optimizer);
  live.nominal = live.nominal && saved.nominal;
  for (const auto& [name, value] : saved.properties) live.properties.insert_or_assign(name, value);
  ++live.version;
}

Tensor WithLeadingRows(const Tensor& tensor, const Tensor& leading) {
  Tensor copy = tensor.Clone();
  std::memcpy(copy.data<std::byte>(), leading.data<std::byte>(), leading.byte_size());
  return copy;
}

}  // namespace ontrain::training
