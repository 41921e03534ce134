#include "training/weights_by_name.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "lowering/traits.h"
#include "onnx/graph_index.h"
#include "training/model/names.h"

namespace ontrain::training {
namespace {

Names ChangingTensors(const TrainingSpec& spec, const onnx::GraphIndex& index) {
  using enum NormalizationPolicy::Layers;
  // A layer trains if its scale does or, where it has none, its bias.
  std::map<const onnx::Node*, bool> trains;
  for (const size_t input : {2, 1}) {
    for (const auto& [name, weight] : spec.weights) {
      for (const onnx::Reader& reader : lowering::ConsumersOf(name, index)) {
        if (reader.input == input) trains[reader.node] = weight.trainable;
      }
    }
  }
  const auto uses_batches = [&](const onnx::Reader& layer) {
    return spec.batch_norm.layers == kAll || (spec.batch_norm.layers == kTrainable && trains[layer.node]);
  };
  Names names;
  for (const ParameterInfo& parameter : spec.parameters) {
    if (parameter.trainable || (spec.weights.at(parameter.name).statistic &&
                                std::ranges::any_of(lowering::ConsumersOf(parameter.name, index), uses_batches))) {
      names.push_back(parameter.name);
    }
  }
  return names;
}

bool IsVariance(const TrainingSpec& spec, const onnx::GraphIndex& index, const std::string& name) {
  if (!spec.weights.at(name).statistic) return false;
  return std::ranges::any_of(lowering::ConsumersOf(name, index),
                             [](const onnx::Reader& layer) { return layer.input == 4; });
}

}  // namespace

backend::Pending<Feeds> GetWeights(const TrainingSpec& spec, const TrainingState& state) {
  const onnx::GraphIndex index(spec.training.model->graph);
  return state.DownloadWeights(ChangingTensors(spec, index), /*averaged=*/false).Then([](Feeds weights) {
    for (NamedTensor& weight : weights) weight.tensor = Owned(std::move(weight.tensor));
    return weights;
  });
}

void SetWeights(const TrainingSpec& spec, TrainingState& state, const Feeds& weights) {
  const onnx::GraphIndex index(spec.training.model->graph);
  const Names known = ChangingTensors(spec, index);
  for (const auto& [name, value] : weights) {
    if (!Contains(known, name)) {
      Fail(ErrorCode::kInvalidArgument, "\"", name, "\" is not one of the weights that this session trains.",
           spec.weights.contains(name) ? " To set a frozen one, use updateParameter." : Suggestions(name, known));
    }
    state.RequireFits(name, value);
    if (!std::ranges::all_of(value.values<float>(), [](float element) { return std::isfinite(element); })) {
      Fail(ErrorCode::kInvalidArgument, "The new value of \"", name, "\" is not finite, so no weight was set.");
    }
    if (std::ranges::any_of(value.values<float>(), [](float element) { return element < 0; }) &&
        IsVariance(spec, index, name)) {
      Fail(ErrorCode::kInvalidArgument, "The new value of the variance \"", name,
           "\" is negative, so no weight was set. ",
           "Momentum or noise can do that: take a plain mean of BatchNorm's statistics, or freeze them.");
    }
  }
  for (const auto& [name, value] : weights) state.SetWeight(name, value.bytes());
  if (!weights.empty()) state.CountEdit();
}

}  // namespace ontrain::training
