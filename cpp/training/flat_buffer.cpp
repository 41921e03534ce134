#include "training/flat_buffer.h"

#include <algorithm>

#include "base/error.h"

namespace ontrain::training {
namespace {

void ForEachParameter(const TrainableModel& model, bool only_trainable, FunctionRef<void(StateTensor&)> visit) {
  for (size_t i = 0; i < model.parameters().size(); ++i) {
    if (model.parameters()[i].trainable || !only_trainable) visit(*model.tensors()[i].tensor);
  }
}

}  // namespace

int64_t FlatSize(const TrainableModel& model, bool only_trainable) {
  int64_t size = 0;
  ForEachParameter(model, only_trainable, [&](const StateTensor& tensor) { size += tensor.value.size(); });
  return size;
}

Tensor ToFlatBuffer(const TrainableModel& model, bool only_trainable) {
  Tensor buffer(DataType::kFloat32, {FlatSize(model, only_trainable)});
  float* next = buffer.data<float>();
  ForEachParameter(model, only_trainable, [&](const StateTensor& tensor) {
    next = std::copy_n(tensor.value.data<float>(), tensor.value.size(), next);
  });
  return buffer;
}

void FromFlatBuffer(const TrainableModel& model, std::span<const float> buffer, std::optional<bool> only_trainable) {
  const bool only = only_trainable.value_or(std::ssize(buffer) != FlatSize(model, false));
  if (std::ssize(buffer) != FlatSize(model, only)) {
    Fail(ErrorCode::kInvalidArgument, "The buffer has ", buffer.size(), " values, but the trainable parameters have ",
         FlatSize(model, true), ", and all parameters ", FlatSize(model, false), ".");
  }
  if (only) RequireValues(model.state());
  const float* next = buffer.data();
  ForEachParameter(model, only, [&](StateTensor& tensor) {
    std::copy_n(next, tensor.value.size(), tensor.value.data<float>());
    next += tensor.value.size();
    tensor.edited = true;
  });
  model.state().nominal = false;
  ++model.state().version;
  ++model.state().weight_edits;
}

}  // namespace ontrain::training
