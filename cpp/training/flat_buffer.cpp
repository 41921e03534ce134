#include "training/flat_buffer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::training {

int64_t FlatSize(const TrainingSpec& spec, bool only_trainable) {
  int64_t size = 0;
  for (const ParameterInfo& parameter : spec.parameters) {
    if (parameter.trainable || !only_trainable) size += ElementCount(parameter.dims);
  }
  return size;
}

backend::Pending<Tensor> ToFlatBuffer(const TrainingSpec& spec, const TrainingState& state, bool only_trainable) {
  Names names;
  for (const ParameterInfo& parameter : spec.parameters) {
    if (parameter.trainable || !only_trainable) names.push_back(parameter.name);
  }
  return state.DownloadWeights(std::move(names), /*averaged=*/false)
      .Then([size = FlatSize(spec, only_trainable)](const Feeds& parameters) {
        Tensor buffer(DataType::kFloat32, {size});
        float* next = buffer.data<float>();
        for (const auto& [name, tensor] : parameters)
          next = std::copy_n(tensor.Widened().data<float>(), tensor.size(), next);
        return buffer;
      });
}

void FromFlatBuffer(const TrainingSpec& spec, TrainingState& state, std::span<const float> buffer,
                    std::optional<bool> only_trainable) {
  const bool only = only_trainable.value_or(std::ssize(buffer) != FlatSize(spec, false));
  if (std::ssize(buffer) != FlatSize(spec, only)) {
    Fail(ErrorCode::kInvalidArgument, "The buffer has ", buffer.size(), " values, but the trainable parameters have ",
         FlatSize(spec, true), ", and all parameters ", FlatSize(spec, false), ".");
  }
  if (only) RequireValues(state.weights.nominal);
  for (const ParameterInfo& parameter : spec.parameters) {
    if (!only) state.Widen(parameter.name);
  }
  for (const ParameterInfo& parameter : spec.parameters) {
    if (only && !parameter.trainable) continue;
    const auto size = static_cast<size_t>(ElementCount(parameter.dims));
    state.SetWeight(parameter.name, std::as_bytes(buffer.first(size)));
    buffer = buffer.subspan(size);
  }
  state.weights.nominal = false;
  state.CountEdit();
}

}  // namespace ontrain::training
