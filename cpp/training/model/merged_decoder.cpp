#include "training/model/merged_decoder.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "training/model/inputs.h"
#include "training/model/linear_nodes.h"

namespace ontrain::training {
namespace {

bool IsMerge(const onnx::Node& node) {
  const auto is_branch = [&](const onnx::Attribute& branch) {
    return branch.graphs.size() == 1 && branch.graphs[0].outputs.size() == node.outputs.size();
  };
  return node.op_type == "If" && InputOf(node, 0) == kUseCacheBranch && !node.outputs.empty() &&
         node.attributes.size() == 2 && std::ranges::all_of(node.attributes, is_branch);
}

// Constants keep their names, by which checkpoints know them.
void SeparateNames(onnx::Node& merge, onnx::NameSource& names) {
  NameSet taken(merge.outputs.begin(), merge.outputs.end());
  for (onnx::Attribute& branch : merge.attributes) {
    onnx::Renames renames;
    for (const onnx::Node& node : branch.graphs[0].nodes) {
      if (TensorOfConstant(node) != nullptr) continue;
      for (const std::string& name : node.outputs) {
        if (!name.empty() && !taken.insert(name).second) renames.emplace(name, names.Take(name));
      }
    }
    Rename(branch.graphs[0], renames);
  }
}

std::optional<LinearNode> OutputLayer(const onnx::Attribute& branch, const onnx::GraphIndex& index) {
  return ProjectionBehind(branch.graphs[0].outputs[0].name, index);
}

}  // namespace

bool IsMergedDecoder(const onnx::Graph& graph) { return std::ranges::any_of(graph.nodes, IsMerge); }

void OpenMergedDecoder(onnx::Graph& graph) {
  const auto merge = std::ranges::find_if(graph.nodes, IsMerge);
  if (merge == graph.nodes.end()) return;
  onnx::NameSource names(graph);
  SeparateNames(*merge, names);

  std::vector<onnx::ValueInfo> features;
  const onnx::GraphIndex index(graph);
  if (FeaturesOfMergedDecoder(*merge, index) != nullptr) return;
  for (const onnx::Attribute& branch : merge->attributes) {
    const std::optional<LinearNode> layer = OutputLayer(branch, index);
    if (!layer || index.Producer(layer->input) == nullptr) return;
    features.push_back({.name = layer->input, .type = layer->type});
  }
  for (size_t i = 0; i < features.size(); ++i) merge->attributes[i].graphs[0].outputs.push_back(std::move(features[i]));
  merge->outputs.push_back(names.Take("last_hidden_state"));
}

const std::string* FeaturesOfMergedDecoder(const onnx::Node& node, const onnx::GraphIndex& index) {
  if (!IsMerge(node)) return nullptr;
  const std::optional<LinearNode> layer = OutputLayer(node.attributes[0], index);
  return layer && layer->input == node.attributes[0].graphs[0].outputs.back().name ? &node.outputs.back() : nullptr;
}

}  // namespace ontrain::training
