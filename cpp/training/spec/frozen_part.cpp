#include "training/spec/frozen_part.h"

#include <algorithm>
#include <string>
#include <utility>

#include "lowering/traits.h"
#include "onnx/graph_index.h"
#include "training/description/survey.h"

namespace ontrain::training {
namespace {

bool ReadsOnlyShape(const onnx::Reader& reader) { return lowering::RoleOf(reader) == lowering::Role::kShapeOnly; }

// Whether a node's results follow from its inputs alone. Of functions and custom operators that is not known.
bool IsPure(const onnx::Node& node, bool dropout) {
  using enum lowering::Kind;
  const lowering::Kind kind = lowering::KindOf(node);
  return kind != kRandom && kind != kUnknown && (kind != kDropout || !dropout);
}

Names ImpureValues(const onnx::Model& model, bool dropout) {
  Names names;
  const auto is_pure = [&](const onnx::Node& node) { return IsPure(node, dropout); };
  for (const onnx::Node& node : model.graph.nodes) {
    bool pure = is_pure(node);
    for (const onnx::Graph* inner : GraphsInside(node)) {
      pure = pure && std::all_of(inner->nodes.begin(), inner->nodes.end(), is_pure);
    }
    if (!pure) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  }
  return names;
}

bool MakesAnyOf(const onnx::Node& node, const NameSet& names) {
  return std::any_of(node.outputs.begin(), node.outputs.end(), [&](const auto& name) { return names.contains(name); });
}

// A layer here is a weight matrix or filter.
bool HoldsMostLayers(const NameSet& part, const NameSet& whole, const ByName<WeightSpec>& weights) {
  int64_t inside = 0;
  int64_t outside = 0;
  for (const auto& [name, weight] : weights) {
    const bool is_layer = weight.quantized || weight.dims.size() >= 2;
    if (is_layer && whole.contains(name)) ++(part.contains(name) ? inside : outside);
  }
  return inside >= outside;
}

// The values that are computed from feeds and `fixed` weights and are not `varying`, but that a varying one needs.
Names LastValuesBefore(const onnx::Graph& graph, const onnx::GraphIndex& index, const NameSet& varying, Names fixed,
                       const NameSet& needed) {
  const NameSet weighted = lowering::Downstream(graph, index, std::move(fixed));
  const NameSet fed = lowering::Downstream(graph, index, NamesOf(FedInputs(graph)));
  const auto varies_with = [&](const onnx::Reader& reader) {
    const onnx::Node& node = graph.nodes[reader.position];
    return !ReadsOnlyShape(reader) && MakesAnyOf(node, varying) && MakesAnyOf(node, needed);
  };
  Names values;
  for (const onnx::Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!fed.contains(name) || !weighted.contains(name) || varying.contains(name)) continue;
      if (std::ranges::any_of(index.Readers(name), varies_with)) values.push_back(name);
    }
  }
  return values;
}

}  // namespace

Names FindFrozenOutputs(const TrainingSpec& spec, const Names& scored) {
  if (scored.empty()) return {};
  const onnx::Graph& graph = spec.training.model->graph;
  const onnx::GraphIndex index(graph);
  Names changing = ImpureValues(*spec.training.model, spec.dropout);
  Names fixed;
  for (const auto& [name, weight] : spec.weights) (weight.trainable ? changing : fixed).push_back(name);

  const NameSet needed = NeededNames(graph, scored);
  const NameSet varying = lowering::Downstream(graph, index, std::move(changing));
  const Names outputs = LastValuesBefore(graph, index, varying, std::move(fixed), needed);
  return HoldsMostLayers(NeededNames(graph, outputs), needed, spec.weights) ? outputs : Names();
}

Names FindEncodedValues(const TrainingSpec& spec) {
  const onnx::Graph& graph = spec.file->graph;
  const onnx::GraphIndex index(graph);
  Names of_decoder;
  for (const ModelInputs::Input& input : spec.inference.inputs.all()) {
    if (input.IsOfDecoder()) of_decoder.push_back(input.name);
  }
  Names weights;
  for (const auto& [name, weight] : spec.weights) weights.push_back(name);
  const NameSet varying = lowering::Downstream(graph, index, std::move(of_decoder), /*by_shape=*/true);
  return LastValuesBefore(graph, index, varying, std::move(weights), NeededNames(graph, {MainOutput(graph)}));
}

Feeds TakeFrozenFeeds(Feeds& feeds) {
  const auto is_frozen = [](const NamedTensor& feed) { return feed.name.starts_with(kFrozenPrefix); };
  Feeds frozen;
  for (const NamedTensor& feed : feeds) {
    if (is_frozen(feed)) frozen.push_back({feed.name.substr(kFrozenPrefix.size()), feed.tensor});
  }
  std::erase_if(feeds, is_frozen);
  return frozen;
}

}  // namespace ontrain::training
