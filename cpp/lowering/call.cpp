#include "lowering/call.h"

#include "base/error.h"
#include "base/limits.h"
#include "lowering/scope.h"
#include "lowering/support.h"

namespace ontrain::lowering {

using onnx::AttributeType;

Call::Call(Scope& scope, const onnx::Node& node, const Operator& row, int64_t opset, const std::vector<Operand>& inputs)
    : scope_(scope), node_(node), row_(row), opset_(opset), inputs_(inputs), outputs_(node.outputs.size()) {}

Graph& Call::graph() const { return scope_.job().graph; }

const Operand& Call::OperandAt(size_t input) const {
  if (!Has(input)) Fail(ErrorCode::kInvalidModel, "Input ", input, " is missing.");
  return inputs_[input];
}

Value Call::Input(size_t input) const {
  const Value tensor = OperandAt(input).tensor;
  if (!tensor) Fail(ErrorCode::kInvalidModel, "Input ", input, " must be a tensor, not a sequence.");
  return tensor;
}

Value Call::InputOfRank(size_t input, int rank) const {
  const Value tensor = Input(input);
  if (tensor.rank() != rank) Fail(ErrorCode::kInvalidArgument, "Input ", input, " must have rank ", rank, ".");
  return tensor;
}

std::vector<Value> Call::Inputs() const {
  std::vector<Value> tensors = {Input(0)};
  for (size_t input = 1; input < inputs_.size(); ++input) tensors.push_back(Input(input));
  return tensors;
}

const std::vector<Value>& Call::Sequence(size_t input) const {
  const Operand& operand = OperandAt(input);
  if (!operand.sequence) Fail(ErrorCode::kInvalidModel, "Input ", input, " must be a sequence, not a tensor.");
  return *operand.sequence;
}

Tensor Call::Read(size_t input, bool single) const {
  const Value value = Input(input);
  if (single && value.size() != 1) Fail(ErrorCode::kInvalidArgument, "Input ", input, " must have one element.");
  if (value.size() > limits::kModelNodes) Fail(ErrorCode::kInvalidArgument, "Input ", input, " is too long a list.");
  if (!graph().CanEvaluate(value)) {
    Fail(ErrorCode::kUnsupported, "Input ", input, " (\"", node_.inputs[input],
         "\") decides a shape or a branch, but depends on weights or on data. Export the model with a constant there.");
  }
  return graph().Evaluate(value);
}

Shape Call::ReadInts(size_t input) const { return Read(input, false).ToInts(); }
std::vector<float> Call::ReadFloats(size_t input) const { return Read(input, false).ToFloats(); }
int64_t Call::ReadInt(size_t input) const { return Read(input, true).ToInts()[0]; }
float Call::ReadFloat(size_t input) const { return Read(input, true).ToFloats()[0]; }

std::optional<Shape> Call::IntsOrInput(std::string_view name, size_t input) const {
  if (Has(input)) return ReadInts(input);
  if (Find(name) != nullptr) return Ints(name);
  return std::nullopt;
}

const onnx::Attribute* Call::Find(std::string_view name) const {
  const onnx::Attribute* attribute = node_.FindAttribute(name);
  return attribute == nullptr ? nullptr : scope_.Resolve(*attribute);
}

const onnx::Attribute& Call::Require(std::string_view name, AttributeType type) const {
  const onnx::Attribute* attribute = Find(name);
  if (attribute == nullptr) Fail(ErrorCode::kInvalidModel, "Attribute \"", name, "\" is missing.");
  if (attribute->type != type || (type == AttributeType::kTensor && attribute->tensors.empty()) ||
      (type == AttributeType::kGraph && attribute->graphs.empty())) {
    Fail(ErrorCode::kInvalidModel, "Attribute \"", name, "\" has the wrong type.");
  }
  return *attribute;
}

int64_t Call::Int(std::string_view name) const { return Require(name, AttributeType::kInt).i; }

int64_t Call::Int(std::string_view name, int64_t fallback) const {
  return Find(name) == nullptr ? fallback : Int(name);
}

int64_t Call::Count(std::string_view name, std::optional<int64_t> fallback) const {
  const int64_t count = fallback ? Int(name, *fallback) : Int(name);
  if (count < 1 || count > limits::kTensorElements) {
    Fail(ErrorCode::kInvalidModel, "Attribute \"", name, "\" is ", count, ", which is not a usable count.");
  }
  return count;
}

bool Call::Flag(std::string_view name, bool fallback) const { return Int(name, fallback ? 1 : 0) != 0; }

float Call::Float(std::string_view name, float fallback) const { return OptionalFloat(name).value_or(fallback); }

std::optional<float> Call::OptionalFloat(std::string_view name) const {
  if (Find(name) == nullptr) return std::nullopt;
  return Require(name, AttributeType::kFloat).f;
}

std::string_view Call::String(std::string_view name, std::string_view fallback) const {
  if (Find(name) == nullptr) return fallback;
  const std::string_view text = Require(name, AttributeType::kString).s;
  return text.empty() ? fallback : text;
}

Shape Call::Ints(std::string_view name) const {
  return Find(name) == nullptr ? Shape() : Require(name, AttributeType::kInts).ints;
}

std::vector<float> Call::Floats(std::string_view name) const {
  return Find(name) == nullptr ? std::vector<float>() : Require(name, AttributeType::kFloats).floats;
}

const StoredTensor& Call::StoredValue(std::string_view name) const {
  return Require(name, AttributeType::kTensor).tensors[0];
}

const onnx::Graph& Call::Subgraph(std::string_view name) const {
  return Require(name, AttributeType::kGraph).graphs[0];
}

DataType Call::Type(std::string_view name) const {
  const std::optional<DataType> type = CoreTypeOf(TypeFromNumber(Int(name)));
  if (!type) Fail(ErrorCode::kUnsupported, "The type of attribute \"", name, "\" is not supported.");
  return *type;
}

void Call::Set(size_t output, Operand operand) {
  if (output < outputs_.size()) outputs_[output] = std::move(operand);
}

}  // namespace ontrain::lowering
