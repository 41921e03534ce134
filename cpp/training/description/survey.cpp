#include "training/description/survey.h"

#include <algorithm>
#include <ranges>

#include "lowering/traits.h"
#include "onnx/inline_functions.h"

namespace ontrain::training {
namespace {

// Some files give facts about themselves, such as a version number, as outputs.
bool IsStoredOutput(const onnx::Graph& graph, std::string name) {
  for (const onnx::Node& node : std::views::reverse(graph.nodes)) {
    if (!Contains(node.outputs, name)) continue;
    if (node.op_type != "Identity") return node.op_type == "Constant";
    name = InputOf(node, 0);
  }
  return std::ranges::find(graph.initializers, name, &StoredTensor::name) != graph.initializers.end();
}

using lowering::Kind;

bool KeepsValues(const onnx::Node& node) {
  const Kind kind = lowering::KindOf(node);
  return kind == Kind::kQuantizing || (kind == Kind::kRearranging && node.op_type != "Concat");
}

std::optional<onnx::Model> InlinedCopy(const onnx::Model& model) {
  if (model.functions.empty()) return {};
  std::optional<onnx::Model> copy = model;
  InlineFunctions(*copy);
  return copy;
}

}  // namespace

Survey::Survey(const onnx::Model& model)
    : model_(model), inlined_(InlinedCopy(model)), graph_(inlined_ ? inlined_->graph : model.graph), index_(graph_) {}

const StoredTensor* Survey::StoredBehind(std::string value) const {
  for (int step = 0; step < kLongestPath && index_.Constant(value) == nullptr; ++step) {
    const onnx::Node* node = index_.Producer(value);
    if (node == nullptr || !lowering::PassesGradient(lowering::RoleOf(*node, 0))) break;
    if (node->inputs.size() != 1 && !KeepsValues(*node)) break;
    value = InputOf(*node, 0);
  }
  return index_.Constant(value);
}

std::optional<double> Survey::NumberIn(const std::string& value) const {
  std::string name = value;
  const StoredTensor* tensor = index_.Constant(name);
  for (int step = 0; step < kLongestPath && tensor == nullptr; ++step) {
    const onnx::Node* node = index_.Producer(name);
    if (node == nullptr) return {};
    if (const onnx::Attribute* number = node->FindAttribute("value_float")) return number->f;
    if (node->op_type == "ConstantOfShape") {
      const onnx::Attribute* fill = node->FindAttribute("value");
      if (fill == nullptr || fill->tensors.empty()) return 0;
      tensor = fill->tensors.data();
    } else if (lowering::KindOf(*node) == Kind::kRearranging && KeepsValues(*node)) {
      tensor = index_.Constant(name = InputOf(*node, 0));
    } else {
      return {};
    }
  }
  if (tensor == nullptr || !CoreTypeOf(tensor->type) || !tensor->data.has_data() || tensor->data.size() != 1) return {};
  return tensor->data.ToFloats()[0];
}

const onnx::Node* Survey::SourceOf(std::string value) const {
  for (int step = 0; step < kLongestPath; ++step) {
    const onnx::Node* node = index_.Producer(value);
    if (node == nullptr || !KeepsValues(*node)) return index_.Constant(value) == nullptr ? node : nullptr;
    value = InputOf(*node, 0);
  }
  return nullptr;
}

const std::string* Survey::AdjustedBy(const onnx::Node& node) const {
  if (node.inputs.size() != 2 || !IsOneOf(node.op_type, "Add Sub Mul Div")) return nullptr;
  const bool first = StoredBehind(node.inputs[0]) != nullptr;
  return first != (StoredBehind(node.inputs[1]) != nullptr) ? &node.inputs[first ? 1 : 0] : nullptr;
}

const onnx::Node* Survey::ProductBehind(const std::string& value) const {
  const onnx::Node* source = SourceOf(value);
  if (source == nullptr || IsProduct(*source)) return source;
  if (source->op_type != "Mul") return nullptr;
  for (const std::string& factor : source->inputs) {
    const onnx::Node* product = SourceOf(factor);
    if (product != nullptr && IsProduct(*product) && product->op_type.ends_with("Integer")) return product;
  }
  return nullptr;
}

bool IsProduct(const onnx::Node& node) {
  const Kind kind = lowering::KindOf(node);
  return kind == Kind::kProduct || kind == Kind::kConvolution;
}

const std::string& MainOutput(const onnx::Graph& graph) {
  const auto scores = std::find_if(graph.outputs.begin(), graph.outputs.end(), [&](const onnx::ValueInfo& output) {
    const bool is_float = output.type == StoredType::kUndefined || CoreTypeOf(output.type) == DataType::kFloat32;
    return is_float && (graph.outputs.size() == 1 || !IsStoredOutput(graph, output.name));
  });
  return (scores != graph.outputs.end() ? *scores : graph.outputs[0]).name;
}

}  // namespace ontrain::training
