#include "training/model/unmerge.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "onnx/graph_index.h"
#include "training/description/formulas.h"
#include "training/model/names.h"

namespace ontrain::training {
namespace {

bool IsFloatArray(const StoredTensor* tensor) {
  return tensor != nullptr && CoreTypeOf(tensor->type) == DataType::kFloat32 && !tensor->dims.empty();
}

StoredTensor Named(StoredTensor tensor, const std::string& name) {
  tensor.name = name;
  return tensor;
}

// Parameters are bound by name, so two branches may share a name only for equal tensors.
void RenameLocalConstants(onnx::Graph& main) {
  const std::vector<onnx::Graph*> graphs = AllGraphs(main);
  if (graphs.size() == 1) return;
  onnx::NameSource names(main);
  std::vector<onnx::Renames> renames(graphs.size());
  const onnx::GraphIndex index(main);
  std::unordered_map<std::string, int> equal_definitions;
  for (size_t i = 1; i < graphs.size(); ++i) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graphs[i])) {
      const StoredTensor* first = index.Constant(constant.name);
      if (first != nullptr && first->data == constant.tensor.data) ++equal_definitions[constant.name];
    }
  }
  for (size_t i = 1; i < graphs.size(); ++i) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graphs[i])) {
      if (IsFloatArray(&constant.tensor) && equal_definitions[constant.name] != index.Definitions(constant.name)) {
        renames[i].emplace(constant.name, names.Take(constant.name));
      }
    }
  }
  for (size_t i = graphs.size() - 1; i > 0; --i) Rename(*graphs[i], renames[i]);
}

// The TorchScript exporter names the nodes of a module's later calls "fc_1", "fc_2".
std::string WithoutCallNumber(std::string module) {
  const size_t last = module.find_last_not_of("0123456789");
  if (last != std::string::npos && last + 1 < module.size() && module[last] == '_') module.resize(last);
  return module;
}

// A linear layer that runs twice, as ALBERT's do, has its weight transposed for each call, and the results merged.
bool IsRepeatedCall(const std::string& copy, const std::vector<onnx::Reader>& readers, const onnx::GraphIndex& index) {
  const std::vector<onnx::Reader>& users = index.Readers(copy);
  if (!copy.starts_with("onnx::") || users.empty()) return false;
  const std::string module = WithoutCallNumber(ModuleOf(*users[0].node));
  return !module.empty() && std::any_of(readers.begin(), readers.end(),
                                        [&](const onnx::Reader& reader) { return ModuleOf(*reader.node) == module; });
}

Names SplitIdentities(onnx::Graph& graph) {
  const Names output_names = NamesOf(graph.outputs);
  const NameSet outputs(output_names.begin(), output_names.end());
  const onnx::GraphIndex index(graph);
  std::vector<StoredTensor> copies;
  for (const onnx::NamedConstant& constant : ConstantsOf(graph)) {
    if (!IsFloatArray(&constant.tensor)) continue;
    const std::vector<onnx::Reader>& readers = index.Readers(constant.name);
    const auto is_copy = [&](const onnx::Reader& reader) {
      const onnx::Node& node = *reader.node;
      return &node == &graph.nodes[reader.position] && node.op_type == "Identity" && node.outputs.size() == 1 &&
             index.Definitions(node.outputs[0]) == 1 && !outputs.contains(node.outputs[0]);
    };
    // Where nothing else reads the tensor, its first Identity stands for it.
    const size_t first = std::all_of(readers.begin(), readers.end(), is_copy) ? 1 : 0;
    for (size_t i = first; i < readers.size(); ++i) {
      if (!is_copy(readers[i]) || IsRepeatedCall(readers[i].node->outputs[0], readers, index)) continue;
      copies.push_back(Named(constant.tensor, readers[i].node->outputs[0]));
    }
  }
  Names names;
  for (StoredTensor& copy : copies) {
    names.push_back(copy.name);
    graph.initializers.push_back(std::move(copy));
  }
  const NameSet split(names.begin(), names.end());
  std::erase_if(graph.nodes,
                [&](const onnx::Node& node) { return node.outputs.size() == 1 && split.contains(node.outputs[0]); });
  return names;
}

// Fresh statistics are all zeros or all ones, like fresh biases and scales, and are read directly once merged.
bool SplitStatistics(onnx::Graph& graph) {
  constexpr size_t kMean = 3;
  constexpr size_t kVariance = 4;
  struct Split {
    std::string* input;
    StoredTensor tensor;
  };
  std::vector<Split> splits;
  const onnx::GraphIndex index(graph);
  std::optional<onnx::NameSource> names;
  for (onnx::Node& node : graph.nodes) {
    if (node.op_type != "BatchNormalization" || node.inputs.size() <= kVariance) continue;
    for (const size_t input : {kMean, kVariance}) {
      const StoredTensor* tensor = index.Constant(node.inputs[input]);
      const std::vector<onnx::Reader>& readers = index.Readers(node.inputs[input]);
      if (!IsFloatArray(tensor) || readers.size() < 2 || !IsUniform(tensor->data)) continue;
      const std::string module = ModuleOf(node);
      const std::string wish = module + (module.empty() ? "" : ".") + (input == kMean ? "running_mean" : "running_var");
      if (wish == node.inputs[input] && readers[0].node == &node && readers[0].input == input) continue;
      if (!names) names.emplace(graph);
      splits.push_back({&node.inputs[input], Named(*tensor, names->Take(wish))});
    }
  }
  for (Split& split : splits) {
    *split.input = split.tensor.name;
    graph.initializers.push_back(std::move(split.tensor));
  }
  return !splits.empty();
}

}  // namespace

Names Unmerge(onnx::Model& model) {
  RenameLocalConstants(model.graph);
  Names split = SplitIdentities(model.graph);
  if (SplitStatistics(model.graph) || !split.empty()) AllowNewInitializers(model);
  return split;
}

void AllowNewInitializers(onnx::Model& model) { model.ir_version = std::max<int64_t>(model.ir_version, 4); }

}  // namespace ontrain::training
