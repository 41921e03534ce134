#include "lowering/traits.h"

#include <algorithm>
#include <utility>

namespace ontrain::lowering {
namespace {

const Operator* RowOf(const onnx::Node& node) {
  return Registry::Standard().Find(node.domain, node.op_type, kNewestOpset);
}

}  // namespace

Kind KindOf(const onnx::Node& node) {
  const Operator* row = RowOf(node);
  return row != nullptr ? row->kind : Kind::kUnknown;
}

Role RoleOf(const onnx::Node& node, size_t input) {
  const Operator* row = RowOf(node);
  return row != nullptr ? row->RoleOf(input) : Role::kGradient;
}

bool HasBias(const onnx::Node& node) {
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (!node.inputs[input].empty() && RoleOf(node, input) == Role::kBias) return true;
  }
  return false;
}

std::vector<onnx::Reader> ConsumersOf(std::string_view value, const onnx::GraphIndex& index) {
  // Keeps the time for all values linear, and ends the search in a graph with a cycle.
  size_t budget = 256;
  std::vector<onnx::Reader> pending = index.Readers(value);
  std::vector<onnx::Reader> consumers;
  for (size_t i = 0; i < pending.size(); ++i) {
    const onnx::Reader reader = pending[i];
    const size_t known = pending.size();
    if (KindOf(*reader.node) == Kind::kRearranging && RoleOf(reader) == Role::kGradient) {
      for (size_t j = 0; j < reader.node->outputs.size() && budget > 0; ++j) {
        const std::vector<onnx::Reader>& next = index.Readers(reader.node->outputs[j]);
        const size_t taken = std::min(next.size(), --budget);
        pending.insert(pending.end(), next.begin(), next.begin() + static_cast<std::ptrdiff_t>(taken));
        budget -= taken;
      }
    }
    if (pending.size() == known) consumers.push_back(reader);
  }
  return consumers;
}

NameSet Downstream(const onnx::Graph& graph, const onnx::GraphIndex& index, Names pending, bool by_shape) {
  NameSet reached;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.empty() || !reached.insert(name).second) continue;
    for (const onnx::Reader& reader : index.Readers(name)) {
      if (!by_shape && RoleOf(reader) == Role::kShapeOnly) continue;
      const Names& outputs = graph.nodes[reader.position].outputs;
      pending.insert(pending.end(), outputs.begin(), outputs.end());
    }
  }
  return reached;
}

}  // namespace ontrain::lowering
