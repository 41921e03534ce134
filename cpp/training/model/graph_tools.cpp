#include "training/model/graph_tools.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ontrain::training {
namespace {

template <typename GraphType, typename NodeType>
void AppendSubgraphs(NodeType& node, std::vector<GraphType*>& graphs) {
  for (auto& attribute : node.attributes) {
    for (GraphType& subgraph : attribute.graphs) graphs.push_back(&subgraph);
  }
}

template <typename GraphType>
std::vector<GraphType*> WithSubgraphs(std::vector<GraphType*> graphs) {
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (auto& node : graphs[i]->nodes) AppendSubgraphs(node, graphs);
  }
  return graphs;
}

std::vector<const onnx::Graph*> GraphsInside(const onnx::Node& node) {
  std::vector<const onnx::Graph*> graphs;
  AppendSubgraphs(node, graphs);
  return WithSubgraphs(std::move(graphs));
}

bool Rearranges(const Reader& reader) {
  return reader.node->op_type == "Concat" ||
         (reader.input == 0 && IsOneOf(reader.node->op_type,
                                       "Identity Cast CastLike Transpose Reshape Squeeze Unsqueeze Flatten Slice "
                                       "Split Expand Tile"));
}

}  // namespace

bool IsOneOf(std::string_view word, std::string_view words) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

std::string Quoted(const Names& names) {
  constexpr size_t kShown = 8;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) text += Text(i == 0 ? "\"" : ", \"", names[i], "\"");
  if (names.size() > kShown) text += Text(" and ", names.size() - kShown, " more");
  return names.empty() ? "none" : text;
}

bool Contains(const Names& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::vector<onnx::Graph*> AllGraphs(onnx::Graph& graph) { return WithSubgraphs<onnx::Graph>({&graph}); }
std::vector<const onnx::Graph*> AllGraphs(const onnx::Graph& graph) {
  return WithSubgraphs<const onnx::Graph>({&graph});
}

NameSet NeededNames(const onnx::Graph& graph, const Names& wanted) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) producers.emplace(output, i);
  }
  NameSet needed;
  std::vector<bool> reached(graph.nodes.size());
  std::vector<size_t> pending;
  const auto need = [&](const std::string& name) {
    if (name.empty() || !needed.insert(name).second) return;
    const auto producer = producers.find(name);
    if (producer == producers.end() || reached[producer->second]) return;
    reached[producer->second] = true;
    pending.push_back(producer->second);
  };
  for (const std::string& name : wanted) need(name);
  while (!pending.empty()) {
    const onnx::Node& node = graph.nodes[pending.back()];
    pending.pop_back();
    for (const std::string& input : node.inputs) need(input);
    for (const onnx::Graph* inner : GraphsInside(node)) {
      for (const onnx::ValueInfo& output : inner->outputs) need(output.name);
      for (const onnx::Node& inner_node : inner->nodes) {
        for (const std::string& input : inner_node.inputs) need(input);
      }
    }
  }
  return needed;
}

void Prune(onnx::Graph& graph) {
  const NameSet needed = NeededNames(graph, NamesOf(graph.outputs));
  const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
  std::erase_if(graph.nodes, [&](const onnx::Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(), is_needed);
  });
  NameSet dropped;
  for (const StoredTensor& tensor : graph.initializers) {
    if (!is_needed(tensor.name)) dropped.insert(tensor.name);
  }
  std::erase_if(graph.initializers, [&](const StoredTensor& tensor) { return dropped.contains(tensor.name); });
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) { return dropped.contains(input.name); });
  std::erase_if(graph.value_info, [&](const onnx::ValueInfo& value) { return !is_needed(value.name); });
}

void Rename(onnx::Graph& graph, const Renames& renames) {
  if (renames.empty()) return;
  const auto rename = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  for (onnx::Graph* inner : AllGraphs(graph)) {
    for (onnx::Node& node : inner->nodes) {
      for (std::string& name : node.inputs) rename(name);
      for (std::string& name : node.outputs) rename(name);
    }
    for (StoredTensor& tensor : inner->initializers) rename(tensor.name);
    for (auto* values : {&inner->inputs, &inner->outputs, &inner->value_info}) {
      for (onnx::ValueInfo& value : *values) rename(value.name);
    }
  }
}

Names NamesOf(const std::vector<onnx::ValueInfo>& values) {
  Names names;
  for (const onnx::ValueInfo& value : values) names.push_back(value.name);
  return names;
}

void RequireValue(const onnx::Graph& graph, const std::string& name, std::string_view role) {
  const auto makes = [&](const onnx::Node& node) { return Contains(node.outputs, name); };
  const Names outputs = NamesOf(graph.outputs);
  if (Contains(outputs, name) || Contains(NamesOf(graph.inputs), name)) return;
  if (!name.empty() && std::any_of(graph.nodes.begin(), graph.nodes.end(), makes)) return;
  Fail(ErrorCode::kInvalidArgument, role, " names \"", name, "\", which the model does not have. Its outputs are ",
       Quoted(outputs), ".");
}

StoredTensor EmptyInitializer(std::string name, Shape dims) {
  return StoredTensor::From(std::move(name), Tensor::Placeholder(DataType::kFloat32, std::move(dims)));
}

const StoredTensor* TensorOfConstant(const onnx::Node& node) {
  const bool holds = node.op_type == "Constant" && node.outputs.size() == 1 && node.attributes.size() == 1 &&
                     node.attributes[0].tensors.size() == 1;
  return holds ? node.attributes[0].tensors.data() : nullptr;
}

int64_t IntAttribute(const onnx::Node& node, std::string_view name, int64_t fallback) {
  const onnx::Attribute* attribute = node.FindAttribute(name);
  return attribute != nullptr ? attribute->i : fallback;
}

const std::string& InputOf(const onnx::Node& node, size_t index) {
  static const std::string kNone;
  return index < node.inputs.size() ? node.inputs[index] : kNone;
}

std::vector<NamedConstant> ConstantsOf(onnx::Graph& graph) {
  std::vector<NamedConstant> constants;
  for (StoredTensor& tensor : graph.initializers) constants.push_back({tensor.name, tensor, false});
  for (onnx::Node& node : graph.nodes) {
    if (TensorOfConstant(node) != nullptr) constants.push_back({node.outputs[0], node.attributes[0].tensors[0], true});
  }
  return constants;
}

GraphIndex::GraphIndex(const onnx::Graph& graph) {
  AddValues(graph);
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    AddNode(graph.nodes[position], position);
    for (const onnx::Graph* inner : GraphsInside(graph.nodes[position])) {
      AddValues(*inner);
      for (const onnx::Node& node : inner->nodes) AddNode(node, position);
    }
  }
}

void GraphIndex::AddValues(const onnx::Graph& graph) {
  for (const StoredTensor& tensor : graph.initializers) {
    Entry& entry = entries_[tensor.name];
    if (entry.definitions++ == 0) entry.constant = &tensor;
  }
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (Entry& entry = entries_[input.name]; entry.constant == nullptr) ++entry.definitions;
  }
}

void GraphIndex::AddNode(const onnx::Node& node, size_t position) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].empty()) entries_[node.inputs[i]].readers.push_back({&node, i, position});
  }
  for (const std::string& output : node.outputs) {
    if (output.empty()) continue;
    Entry& entry = entries_[output];
    if (entry.definitions++ > 0) continue;
    entry.producer = &node;
    entry.constant = TensorOfConstant(node);
  }
}

const GraphIndex::Entry& GraphIndex::Find(std::string_view name) const {
  static const Entry kNone;
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second : kNone;
}

std::vector<Reader> GraphIndex::Consumers(std::string_view name) const {
  // Keeps the time for all values linear, and ends the search in a graph with a cycle.
  size_t budget = 256;
  std::vector<Reader> pending = Readers(name);
  std::vector<Reader> consumers;
  for (size_t i = 0; i < pending.size(); ++i) {
    const Reader reader = pending[i];
    const size_t known = pending.size();
    if (Rearranges(reader)) {
      for (size_t j = 0; j < reader.node->outputs.size() && budget > 0; ++j) {
        const std::vector<Reader>& next = Readers(reader.node->outputs[j]);
        const size_t taken = std::min(next.size(), --budget);
        pending.insert(pending.end(), next.begin(), next.begin() + static_cast<std::ptrdiff_t>(taken));
        budget -= taken;
      }
    }
    if (pending.size() == known) consumers.push_back(reader);
  }
  return consumers;
}

NameSource::NameSource(const onnx::Graph& graph) {
  for (const onnx::Graph* inner : AllGraphs(graph)) {
    for (const onnx::ValueInfo& input : inner->inputs) taken_.emplace(input.name, 0);
    for (const StoredTensor& tensor : inner->initializers) taken_.emplace(tensor.name, 0);
    for (const onnx::Node& node : inner->nodes) {
      taken_.emplace(node.name, 0);
      for (const std::string& output : node.outputs) taken_.emplace(output, 0);
    }
  }
}

std::string NameSource::Take(const std::string& wish) {
  std::string name = wish;
  while (!taken_.emplace(name, 0).second) name = Text(wish, "_", ++taken_[wish]);
  return name;
}

}  // namespace ontrain::training
