#include "onnx/inline_functions.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <string>
#include <utility>

#include "base/text.h"
#include "onnx/graph_tools.h"
#include "onnx/outline.h"

namespace ontrain::onnx {
namespace {

// Gives the attributes that refer to the caller's their values, and drops those that have none.
void ResolveAttributes(Node& node, const Node& call, const Function& function) {
  const Node defaults{.attributes = function.attribute_defaults};
  for (Attribute& attribute : node.attributes) {
    if (attribute.ref_attr_name.empty()) continue;
    const Attribute* given = call.FindAttribute(attribute.ref_attr_name);
    if (given == nullptr) given = defaults.FindAttribute(attribute.ref_attr_name);
    if (given != nullptr) attribute.name = std::exchange(attribute, *given).name;
  }
  std::erase_if(node.attributes, [](const Attribute& attribute) { return !attribute.ref_attr_name.empty(); });
}

class Inliner {
 public:
  explicit Inliner(Model& model) : model_(model), names_(model.graph) {}

  // Appends the function's nodes in place of the call, if it can.
  bool Append(const Node& call, const Function& function) {
    const auto conflicts = [&](const Opset& own) {
      // The version of a domain of functions means nothing.
      const auto defines = [&](const Function& other) { return other.domain == own.domain && !own.domain.empty(); };
      return model_.OpsetVersion(own.domain).value_or(own.version) != own.version &&
             std::none_of(model_.functions.begin(), model_.functions.end(), defines);
    };
    const auto is_input = [&](const std::string& output) { return Contains(function.inputs, output); };
    if (function.nodes.size() > budget_ || std::any_of(function.opsets.begin(), function.opsets.end(), conflicts) ||
        std::any_of(function.outputs.begin(), function.outputs.end(), is_input)) {
      return false;
    }
    budget_ -= function.nodes.size();
    for (const Opset& opset : function.opsets) {
      if (!model_.OpsetVersion(opset.domain)) model_.opsets.push_back(opset);
    }

    Renames renames;
    for (size_t i = 0; i < function.inputs.size(); ++i) renames.emplace(function.inputs[i], InputOf(call, i));
    for (size_t i = 0; i < std::min(function.outputs.size(), call.outputs.size()); ++i) {
      if (!call.outputs[i].empty()) renames.emplace(function.outputs[i], call.outputs[i]);
    }
    Graph body;
    for (const Node& node : function.nodes) {
      const StoredTensor* tensor = TensorOfConstant(node);
      if (tensor != nullptr && !renames.contains(node.outputs[0])) {
        renames.emplace(node.outputs[0], Share(function, node.outputs[0], *tensor));
      } else {
        body.nodes.push_back(node);
      }
    }
    const std::vector<Graph*> graphs = AllGraphs(body);
    for (Graph* graph : graphs) {
      for (Node& node : graph->nodes) {
        for (const std::string& output : node.outputs) {
          if (!output.empty() && !renames.contains(output)) renames.emplace(output, NameFor(function, output));
        }
        node.name = NameFor(function, node.name.empty() ? node.op_type : node.name);
      }
    }
    // From the inside out, since replacing an attribute frees any graphs in it.
    for (Graph* graph : std::views::reverse(graphs)) {
      for (Node& node : graph->nodes) ResolveAttributes(node, call, function);
    }
    Rename(body, renames);
    std::move(body.nodes.begin(), body.nodes.end(), std::back_inserter(model_.graph.nodes));
    return true;
  }

 private:
  // An exporter may tell its functions apart only by their domains.
  std::string NameFor(const Function& function, const std::string& name) {
    return names_.Take(Text(kInlinedPrefix, function.domain, ".", function.name, "/", name));
  }

  const std::string& Share(const Function& function, const std::string& name, const StoredTensor& tensor) {
    const auto [shared, is_new] = shared_.try_emplace(&tensor);
    if (is_new) model_.graph.initializers.emplace_back(tensor).name = shared->second = NameFor(function, name);
    return shared->second;
  }

  Model& model_;
  NameSource names_;
  std::map<const StoredTensor*, std::string> shared_;
  size_t budget_ = size_t{1} << 17;
};

}  // namespace

void InlineFunctions(Model& model) {
  constexpr int kDeepest = 8;
  const Outline outline(model);
  Inliner inliner(model);
  for (int depth = 0; depth < kDeepest; ++depth) {
    for (Node& node : std::exchange(model.graph.nodes, {})) {
      const Function* function = outline.FindFunction(node);
      if (function == nullptr || !inliner.Append(node, *function)) model.graph.nodes.push_back(std::move(node));
    }
  }
  const auto has_call = [&](const Graph* graph) {
    return std::any_of(graph->nodes.begin(), graph->nodes.end(),
                       [&](const Node& node) { return outline.FindFunction(node); });
  };
  const std::vector<Graph*> graphs = AllGraphs(model.graph);
  if (std::none_of(graphs.begin(), graphs.end(), has_call)) model.functions.clear();
}

bool HasMatricesInFunctions(const Model& model) {
  const auto holds_matrix = [](const Node& node) {
    const StoredTensor* tensor = TensorOfConstant(node);
    return tensor != nullptr && CoreTypeOf(tensor->type) == DataType::kFloat32 &&
           std::count_if(tensor->dims.begin(), tensor->dims.end(), [](int64_t size) { return size > 1; }) > 1;
  };
  return std::any_of(model.functions.begin(), model.functions.end(), [&](const Function& function) {
    return std::any_of(function.nodes.begin(), function.nodes.end(), holds_matrix);
  });
}

}  // namespace ontrain::onnx
