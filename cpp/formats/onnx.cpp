#include "formats/onnx.h"

#include <algorithm>
#include <utility>

namespace ontrain::onnx {
namespace {

template <typename Item>
const Item* FindBy(const std::vector<Item>& items, std::string Item::* key, std::string_view wanted) {
  const auto found = std::find_if(items.begin(), items.end(), [&](const Item& item) { return item.*key == wanted; });
  return found == items.end() ? nullptr : &*found;
}

}  // namespace

Attribute Attribute::Float(std::string name, float value) {
  return {.name = std::move(name), .type = AttributeType::kFloat, .f = value};
}

Attribute Attribute::Int(std::string name, int64_t value) {
  return {.name = std::move(name), .type = AttributeType::kInt, .i = value};
}

Attribute Attribute::Ints(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .type = AttributeType::kInts, .ints = std::move(values)};
}

Attribute Attribute::String(std::string name, std::string value) {
  return {.name = std::move(name), .type = AttributeType::kString, .s = std::move(value)};
}

const Attribute* Node::FindAttribute(std::string_view attribute_name) const {
  return FindBy(attributes, &Attribute::name, attribute_name);
}

const StoredTensor* Graph::FindInitializer(std::string_view initializer_name) const {
  return FindBy(initializers, &StoredTensor::name, initializer_name);
}

std::optional<int64_t> Model::OpsetVersion(std::string_view domain) const {
  const Opset* opset = FindBy(opsets, &Opset::domain, domain);
  return opset != nullptr ? std::optional(opset->version) : std::nullopt;
}

const std::string* FindMetadata(const std::vector<Metadata>& metadata, std::string_view key) {
  const Metadata* entry = FindBy(metadata, &Metadata::key, key);
  return entry != nullptr ? &entry->value : nullptr;
}

void ForEachTensor(Model& model, FunctionRef<void(StoredTensor&)> visit) {
  std::vector<Graph*> graphs = {&model.graph};
  const auto visit_attributes = [&](std::vector<Attribute>& attributes) {
    for (Attribute& attribute : attributes) {
      for (StoredTensor& tensor : attribute.tensors) visit(tensor);
      for (Graph& graph : attribute.graphs) graphs.push_back(&graph);
    }
  };
  for (Function& function : model.functions) {
    visit_attributes(function.attribute_defaults);
    for (Node& node : function.nodes) visit_attributes(node.attributes);
  }
  while (!graphs.empty()) {
    Graph& graph = *graphs.back();
    graphs.pop_back();
    for (StoredTensor& tensor : graph.initializers) visit(tensor);
    for (Node& node : graph.nodes) visit_attributes(node.attributes);
  }
}

void WidenHalves(Model& model) {
  ForEachTensor(model, [](StoredTensor& tensor) { tensor.Widen(); });
}

}  // namespace ontrain::onnx
