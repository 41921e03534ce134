#include "training/state/resume.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "formats/hash.h"
#include "training/model/edits.h"

namespace ontrain::training {
namespace {

template <typename... Parts>
[[noreturn]] void FailOnTensor(const std::string& name, const Parts&... parts) {
  Fail(ErrorCode::kInvalidCheckpoint, "The checkpoint does not fit this model: \"", name, "\" ", parts...,
       ". Use the model, head and LoRA settings that it was saved with.");
}

void TakeValue(const std::string& name, StateTensor<Tensor>& own, const StateTensor<Tensor>& saved) {
  if (!saved.value.has_data()) {
    if (saved.file_hash == (own.edited ? HashTensor(own.value) : own.file_hash)) return;
    FailOnTensor(name, "is frozen and was not saved, and its values here are not those that it had");
  }
  if (!own.value.has_data()) {
    if (HashTensor(saved.value) == own.file_hash) return;
    FailOnTensor(name, "is quantized, and its values here are not the saved ones");
  }
  if (IsHalf(own.value.type()) && HashTensor(saved.value) == own.file_hash) return;
  own.value = own.value.Widened();
  const Tensor value = saved.value.Widened();
  if (value.type() == own.value.type() && IsSmallerHead(name, value.shape(), own.value.shape())) {
    own.value = WithLeadingRows(own.value, value);
  } else if (value.type() == own.value.type() && value.shape() == own.value.shape()) {
    own.edited = own.edited || !(value == own.value);
    own.value = value;
  } else {
    FailOnTensor(name, "is ", NameOf(value.type()), " ", value.shape(), " in the checkpoint, but ",
                 NameOf(own.value.type()), " ", own.value.shape(), " here");
  }
}

void TakeWeights(Weights<Tensor>& own, const Weights<Tensor>& saved) {
  own.added.RequireContinues(saved.added, "checkpoint");
  for (const auto& [name, tensor] : saved.tensors) {
    if (!own.tensors.contains(name)) FailOnTensor(name, "is in the checkpoint, but not here");
  }
  for (auto& [name, tensor] : own.tensors) {
    const auto found = saved.tensors.find(name);
    // Layers may be added, and so may a constant that is to be trained from now on.
    if (found == saved.tensors.end() && saved.complete && tensor.required)
      FailOnTensor(name, "is not in the checkpoint");
    if (found == saved.tensors.end() || saved.nominal) continue;
    TakeValue(name, tensor, found->second);
    tensor.average = tensor.value.has_data() ? found->second.average : Tensor();
    tensor.anchor = found->second.anchor.shape() == tensor.value.shape() ? found->second.anchor : Tensor();
  }
  own.nominal = own.nominal && saved.nominal;
}

// Another program does not say whose moments they are, but it has only Adam, with two, and SGD.
bool IsOfKind(const OptimizerState<Tensor>& saved, const std::string& kind) {
  if (!saved.record.kind.empty()) return saved.record.kind == kind;
  return std::all_of(saved.moments.begin(), saved.moments.end(), [&](const auto& entry) {
    return entry.second.tensors.empty() || kind == (entry.second.tensors.size() == 2 ? "adam" : "sgd");
  });
}

// A head that has gained classes has zero moments in its new rows, and its first values as their best and their
// average.
void GrowToWeights(HostState& state) {
  for (auto& [name, tensor] : state.weights.tensors) {
    if (tensor.average.has_data() && IsSmallerHead(name, tensor.average.shape(), tensor.value.shape())) {
      tensor.average = WithLeadingRows(tensor.value, tensor.average);
    }
  }
  for (auto& [name, moments] : state.optimizer.moments) {
    const Shape& shape = state.weights.tensors.at(name).value.shape();
    for (Tensor& moment : moments.tensors) {
      if (IsSmallerHead(name, moment.shape(), shape))
        moment = WithLeadingRows(Tensor::Zeros(DataType::kFloat32, shape), moment);
    }
  }
  for (auto& [name, best] : state.progress.best) {
    const Tensor& value = state.weights.tensors.at(name).value;
    if (IsSmallerHead(name, best.shape(), value.shape())) best = WithLeadingRows(value, best);
  }
}

}  // namespace

HostState Resumed(HostState own, const HostState& saved) {
  TakeWeights(own.weights, saved.weights);

  Successor successor = SuccessorOf(own.optimizer.current(), saved.optimizer);
  own.optimizer = {saved.optimizer.record, saved.optimizer.moments, std::move(successor)};
  for (const std::string& name : own.optimizer.current().trainable) {
    if (!saved.weights.tensors.contains(name)) own.optimizer.record.trainable.insert(name);
  }

  Progress<Tensor> progress = saved.progress;
  if (!progress.seed) {
    progress.seed = own.progress.seed;
    progress.passes = own.progress.passes;
  }
  own.progress = std::move(progress);
  GrowToWeights(own);
  for (const auto& [name, value] : saved.properties) own.properties.insert_or_assign(name, value);
  return own;
}

Successor SuccessorOf(OptimizerRecord own, const OptimizerState<Tensor>& saved) {
  const OptimizerRecord& run = saved.record;
  const bool same_kind = IsOfKind(saved, own.kind);
  own.step = same_kind ? run.step : 0;
  if (own.schedule && own.schedule != run.schedule) {
    if (own.step > 0) own.rate = own.schedule->RateAt(own.step);
  } else if (same_kind && run.rate && KeepsRate(own.requested_rate, run)) {
    own.requested_rate = run.requested_rate;
    own.rate = run.rate;
    own.schedule = run.schedule;
    own.schedule_restored = true;
  }
  return {std::move(own), same_kind};
}

bool KeepsRate(std::optional<double> requested, const OptimizerRecord& run) {
  return !requested || requested == run.requested_rate.value_or(kDefaultLearningRate);
}

Tensor WithLeadingRows(const Tensor& tensor, const Tensor& leading) {
  Tensor copy = tensor.Clone();
  std::memcpy(copy.data<std::byte>(), leading.data<std::byte>(), leading.byte_size());
  return copy;
}

}  // namespace ontrain::training
