#include "training/description/tensor_place.h"

#include <algorithm>

#include "lowering/traits.h"

namespace ontrain::training {
namespace {

using lowering::Kind;
using lowering::Role;
using Use = TensorPlace::Use;

// The result of a norm, also of one that is spelled out as a division by a root; or that result, scaled.
bool IsNormalized(const Survey& survey, const std::string& value) {
  const onnx::Node* node = survey.SourceOf(value);
  if (const std::string* scaled = node != nullptr && node->op_type == "Mul" ? survey.AdjustedBy(*node) : nullptr) {
    node = survey.SourceOf(*scaled);
  }
  if (node == nullptr || !IsOneOf(node->op_type, "Mul Div")) {
    // Scaling to length 1 has no weights, and scikit-learn starts pipelines with it.
    return node != nullptr && lowering::KindOf(*node) == Kind::kNormalization && node->inputs.size() > 1;
  }
  return std::any_of(node->inputs.begin(), node->inputs.end(), [&](const std::string& operand) {
    const onnx::Node* root = survey.SourceOf(operand);
    if (root != nullptr && root->op_type == "Div") root = survey.SourceOf(InputOf(*root, 1));
    return root != nullptr && IsOneOf(root->op_type, "Sqrt Reciprocal") && survey.StoredBehind(operand) == nullptr;
  });
}

bool LacksBias(const Survey& survey, const onnx::Node* product) {
  const auto is_stored = [&](const std::string& input) { return survey.StoredBehind(input) != nullptr; };
  return product != nullptr && !lowering::HasBias(*product) && std::ranges::any_of(product->inputs, is_stored);
}

Use UseOf(const Survey& survey, const onnx::Reader& reader, bool is_vector) {
  const onnx::Node& node = *reader.node;
  const Role role = lowering::RoleOf(reader);
  if (role == Role::kBias && lowering::KindOf(node) == Kind::kNormalization) return Use::kNorm;
  if (role == Role::kWeight || role == Role::kBias || lowering::KindOf(node) == Kind::kProduct) return Use::kLayer;
  if (role != Role::kGradient) return Use::kSetting;
  const std::string* data = is_vector && IsOneOf(node.op_type, "Add Mul") ? survey.AdjustedBy(node) : nullptr;
  if (data == nullptr) return Use::kOperand;
  if (node.op_type == "Add" && LacksBias(survey, survey.ProductBehind(*data))) return Use::kLayer;
  return IsNormalized(survey, *data) ? Use::kNorm : Use::kOperand;
}

bool IsNarrowInteger(StoredType type) { return BitsOf(type) <= 8 && BitsOf(type) > 0 && type != StoredType::kBool; }

// Whether a factor of a product stands for integers: it is their sum, their stored values, or the data's own scale.
bool IsOfIntegers(const Survey& survey, const std::string& factor) {
  const onnx::Node* producer = survey.index().Producer(factor);
  if (producer == nullptr) return false;
  if (producer->op_type == "DynamicQuantizeLinear") return true;
  if (producer->op_type != "Cast") return false;
  const onnx::Node* source = survey.SourceOf(factor);
  if (source != nullptr && IsProduct(*source)) return source->op_type.ends_with("Integer");
  const bool is_looked_up = source != nullptr && lowering::KindOf(*source) == Kind::kLookup;
  const StoredTensor* stored = survey.StoredBehind(is_looked_up ? InputOf(*source, 0) : factor);
  return stored != nullptr && IsNarrowInteger(stored->type) && stored->dims.size() > 1;
}

bool IsQuantized(const Survey& survey, const onnx::Reader& reader, const StoredTensor& tensor) {
  const onnx::Node& node = *reader.node;
  if (lowering::RoleOf(reader) == Role::kQuantized) return true;
  const Kind kind = lowering::KindOf(node);
  if (CoreTypeOf(tensor.type) != DataType::kFloat32) {
    const bool is_table = kind == Kind::kLookup && reader.input == 0 && tensor.dims.size() > 1;
    return kind == Kind::kQuantizing || (IsNarrowInteger(tensor.type) && (IsProduct(node) || is_table));
  }
  return node.op_type == "Mul" && reader.input < 2 && IsOfIntegers(survey, InputOf(node, 1 - reader.input));
}

}  // namespace

TensorPlace::TensorPlace(const Survey& survey, const std::string& name, const StoredTensor& tensor)
    : consumers(lowering::ConsumersOf(name, survey.index())),
      is_vector(std::count_if(tensor.dims.begin(), tensor.dims.end(), [](int64_t size) { return size != 1; }) <= 1) {
  std::erase_if(consumers, [](const onnx::Reader& reader) { return lowering::RoleOf(reader) == Role::kShapeOnly; });
  for (const onnx::Reader& reader : consumers) {
    use = std::max(use, UseOf(survey, reader, is_vector));
    const Role role = lowering::RoleOf(reader);
    const bool is_matrix = role == Role::kWeight || IsProduct(*reader.node);
    is_bias_or_norm = is_bias_or_norm || role == Role::kBias || (is_vector && !is_matrix);
    is_quantized = is_quantized || IsQuantized(survey, reader, tensor);
  }
  if (consumers.empty()) return;
  const onnx::Node& first = *consumers[0].node;
  adjusted = survey.AdjustedBy(first);
  before = survey.SourceOf(InputOf(first, 0));
  if (first.outputs.empty()) return;
  for (const onnx::Reader& next : lowering::ConsumersOf(first.outputs[0], survey.index())) {
    if (!Contains(next_operators, next.node->op_type)) next_operators.push_back(next.node->op_type);
  }
}

}  // namespace ontrain::training
