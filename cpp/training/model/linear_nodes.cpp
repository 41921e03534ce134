#include "training/model/linear_nodes.h"

#include <utility>

#include "base/limits.h"

namespace ontrain::training {
namespace {

// Ends a walk in a graph with a cycle.
constexpr int kLongestWalk = 16;
// What may stand between a projection and the output.
constexpr std::string_view kAfterProjection =
    "Softmax LogSoftmax Reshape Flatten Squeeze Unsqueeze Identity Cast "
    "Sigmoid Tanh Transpose Slice QuantizeLinear DequantizeLinear";
// Those of FusedGemm's that are operators too, so that a branch can be added before them.
constexpr std::string_view kActivations =
    "Celu Elu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus Softsign Tanh ThresholdedRelu";

// Fills in what the matrix called `name` tells.
bool ReadMatrix(std::string name, const onnx::GraphIndex& index, LinearNode& linear) {
  std::optional<StoredType> type;
  for (int step = 0; step < kLongestWalk && index.Constant(name) == nullptr; ++step) {
    const onnx::Node* node = index.Producer(name);
    if (node == nullptr) return false;
    if (node->op_type == "Transpose") {
      const onnx::Attribute* order = node->FindAttribute("perm");
      linear.stored_transposed ^= order == nullptr || order->ints == Shape{1, 0};
    } else if (node->op_type == "Cast" && !type) {
      type = static_cast<StoredType>(IntAttribute(*node, "to", 1));
    } else if (IsOneOf(node->op_type, "DequantizeLinear QuantizeLinear")) {
      linear.quantized = true;
      if (const StoredTensor* scale = index.Constant(InputOf(*node, 1)); scale != nullptr && !type) type = scale->type;
    } else if (!IsOneOf(node->op_type, "Identity Cast")) {
      return false;
    }
    name = InputOf(*node, 0);
  }
  const StoredTensor* matrix = index.Constant(name);
  if (matrix == nullptr || matrix->dims.size() != 2) return false;
  linear.weight = std::move(name);
  linear.inputs = matrix->dims[linear.stored_transposed ? 1 : 0];
  linear.outputs = matrix->dims[linear.stored_transposed ? 0 : 1];
  linear.quantized = linear.quantized || CoreTypeOf(matrix->type) != DataType::kFloat32;
  linear.type = type.value_or(linear.quantized ? StoredType::kFloat32 : matrix->type);
  return true;
}

const onnx::Node* ProducerIf(std::string_view ops, const onnx::Node* reader, const onnx::GraphIndex& index,
                             size_t input = 0) {
  const onnx::Node* producer = reader != nullptr ? index.Producer(InputOf(*reader, input)) : nullptr;
  return producer != nullptr && IsOneOf(producer->op_type, ops) ? producer : nullptr;
}

// A product of integers, whose layer reads the floats that they were made from.
bool ReadIntegerProduct(const onnx::Node* product, const onnx::GraphIndex& index, LinearNode& linear) {
  const onnx::Node* quantize = ProducerIf("DynamicQuantizeLinear QuantizeLinear", product, index);
  if (quantize == nullptr) return false;
  linear.product = product;
  linear.input = InputOf(*quantize, 0);
  return ReadMatrix(InputOf(*product, 1), index, linear);
}

bool ReadFloatProduct(const onnx::Node& node, const onnx::GraphIndex& index, LinearNode& linear) {
  linear.stored_transposed = linear.node_transposes = IntAttribute(node, "transB", 0) != 0;
  linear.input_transposed = IntAttribute(node, "transA", 0) != 0 || IntAttribute(node, "transBatchA", 0) != 0;
  if (const onnx::Attribute* alpha = node.FindAttribute("alpha")) {
    (node.op_type == "FusedMatMul" ? linear.outer_factor : linear.alpha) = alpha->f;
  }
  if (const onnx::Attribute* activation = node.FindAttribute("activation")) {
    if (!IsOneOf(activation->s, kActivations)) return false;
    linear.activation = activation->s;
  }
  return linear.alpha != 0 && ReadMatrix(node.inputs[1], index, linear);
}

bool ReadProduct(const onnx::Node& node, const onnx::GraphIndex& index, LinearNode& linear) {
  if (node.op_type == "MatMulNBits") {
    const StoredTensor* scales = index.Constant(InputOf(node, 2));
    if (scales == nullptr) return false;
    linear.weight = node.inputs[1];
    linear.inputs = IntAttribute(node, "K", 0);
    linear.outputs = IntAttribute(node, "N", 0);
    linear.quantized = true;
    linear.type = scales->type;
    return true;
  }
  if (node.op_type == "Mul") {
    // MatMulInteger, Cast, and Mul by the product of the two scales.
    const size_t sums = ProducerIf("Mul", &node, index) != nullptr ? 1 : 0;
    const onnx::Node* cast = ProducerIf("Cast", &node, index, sums);
    return ReadIntegerProduct(ProducerIf("MatMulInteger", cast, index), index, linear);
  }
  if (node.op_type == "MatMulIntegerToFloat") return ReadIntegerProduct(&node, index, linear);
  return IsOneOf(node.op_type, "MatMul Gemm FusedMatMul FusedGemm DynamicQuantizeMatMul") &&
         ReadFloatProduct(node, index, linear);
}

bool IsStored(const std::string& value, const onnx::GraphIndex& index) {
  const onnx::Node* node = index.Producer(value);
  if (node == nullptr || node->op_type != "DequantizeLinear") return index.Constant(value) != nullptr;
  const onnx::Node* quantize = ProducerIf("QuantizeLinear", node, index);
  return index.Constant(InputOf(quantize != nullptr ? *quantize : *node, 0)) != nullptr;
}

// The operand that a node merely adjusts by a constant. Saved adapters' names depend on which layer this leads to, so
// it must not follow the wider rule of Survey::AdjustedBy.
const std::string* AdjustedOperand(const onnx::Node& node, const onnx::GraphIndex& index) {
  if (node.inputs.size() != 2) return nullptr;
  if (IsStored(node.inputs[1], index)) return node.inputs.data();
  return IsStored(node.inputs[0], index) ? &node.inputs[1] : nullptr;
}

}  // namespace

std::optional<LinearNode> AsAnyLinear(const onnx::Node& node, const onnx::GraphIndex& index) {
  if (node.inputs.size() < 2 || node.outputs.size() != 1 || node.outputs[0].empty()) return {};
  LinearNode linear;
  linear.product = &node;
  linear.input = node.inputs[0];
  linear.output = node.outputs[0];
  const auto fits = [](int64_t size) { return size > 0 && size <= limits::kTensorElements; };
  if (!ReadProduct(node, index, linear) || !fits(linear.inputs) || !fits(linear.outputs)) return {};
  return linear;
}

std::optional<LinearNode> AsLinear(const onnx::Node& node, const onnx::GraphIndex& index) {
  std::optional<LinearNode> linear = AsAnyLinear(node, index);
  if (linear && linear->input_transposed) linear.reset();
  return linear;
}

std::optional<LinearNode> ProjectionBehind(std::string value, const onnx::GraphIndex& index) {
  for (int step = 0; step < kLongestWalk; ++step) {
    const onnx::Node* node = index.Producer(value);
    if (node == nullptr) break;
    std::optional<LinearNode> linear = AsAnyLinear(*node, index);
    if (linear && (linear->activation.empty() || IsOneOf(linear->activation, kAfterProjection))) return linear;
    const std::string& op = node->op_type;
    const std::string* next = nullptr;
    if (IsOneOf(op, kAfterProjection)) {
      next = &InputOf(*node, 0);
    } else if (IsOneOf(op, "Add Mul Div")) {
      next = AdjustedOperand(*node, index);
    } else if (const onnx::Attribute* branch = node->FindAttribute("else_branch")) {
      if (!branch->graphs.empty() && !branch->graphs[0].outputs.empty()) next = &branch->graphs[0].outputs[0].name;
    }
    if (next == nullptr) break;
    value = *next;
  }
  return {};
}

bool IsStoredMatrix(const std::string& value, const onnx::GraphIndex& index) {
  LinearNode linear;
  return ReadMatrix(value, index, linear) && linear.inputs > 1 && linear.outputs > 1;
}

}  // namespace ontrain::training
