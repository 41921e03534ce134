#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx.h"
#include "graph/graph.h"
#include "lowering/operand.h"
#include "lowering/registry.h"

namespace ontrain::lowering {

class Scope;

// One node as its operator sees it. What is missing or of the wrong kind fails with kInvalidModel.
class Call {
 public:
  Call(Scope& scope, const onnx::Node& node, const Operator& row, int64_t opset, const std::vector<Operand>& inputs);

  [[nodiscard]] Graph& graph() const;
  [[nodiscard]] Scope& scope() const { return scope_; }
  [[nodiscard]] const onnx::Node& node() const { return node_; }
  [[nodiscard]] const Operator& row() const { return row_; }
  [[nodiscard]] int64_t opset() const { return opset_; }

  // Inputs.

  [[nodiscard]] const std::vector<Operand>& operands() const { return inputs_; }
  [[nodiscard]] bool Has(size_t input) const { return input < inputs_.size() && inputs_[input].present(); }
  [[nodiscard]] const Operand& OperandAt(size_t input) const;
  [[nodiscard]] Value Input(size_t input) const;
  [[nodiscard]] Value InputOfRank(size_t input, int rank) const;
  // Null when it is left out.
  [[nodiscard]] Value Optional(size_t input) const { return Has(input) ? Input(input) : Value(); }
  // At least one.
  [[nodiscard]] std::vector<Value> Inputs() const;
  [[nodiscard]] const std::vector<Value>& Sequence(size_t input) const;

  // The values of an input whose role is kConstant.

  [[nodiscard]] Shape ReadInts(size_t input) const;
  [[nodiscard]] std::vector<float> ReadFloats(size_t input) const;
  [[nodiscard]] int64_t ReadInt(size_t input) const;
  [[nodiscard]] float ReadFloat(size_t input) const;
  // A list that was an attribute in early opsets and is an input in later ones.
  [[nodiscard]] std::optional<Shape> IntsOrInput(std::string_view name, size_t input) const;

  // Attributes. One without a fallback is required, except that lists are then empty.

  // Null when it is left out.
  [[nodiscard]] const onnx::Attribute* Find(std::string_view name) const;
  [[nodiscard]] const onnx::Attribute& Require(std::string_view name, onnx::AttributeType type) const;
  [[nodiscard]] int64_t Int(std::string_view name) const;
  [[nodiscard]] int64_t Int(std::string_view name, int64_t fallback) const;
  // An integer from 1 to limits::kTensorElements, so that a product of two cannot overflow.
  [[nodiscard]] int64_t Count(std::string_view name, std::optional<int64_t> fallback = std::nullopt) const;
  [[nodiscard]] bool Flag(std::string_view name, bool fallback = false) const;
  [[nodiscard]] float Float(std::string_view name, float fallback) const;
  [[nodiscard]] std::optional<float> OptionalFloat(std::string_view name) const;
  [[nodiscard]] std::string_view String(std::string_view name, std::string_view fallback) const;
  [[nodiscard]] Shape Ints(std::string_view name) const;
  [[nodiscard]] std::vector<float> Floats(std::string_view name) const;
  [[nodiscard]] const StoredTensor& StoredValue(std::string_view name) const;
  [[nodiscard]] const onnx::Graph& Subgraph(std::string_view name) const;
  // An attribute that the row lists as "name=type".
  [[nodiscard]] DataType Type(std::string_view name) const;

  // Outputs. Setting one that the node leaves out does nothing.

  [[nodiscard]] size_t output_count() const { return outputs_.size(); }
  [[nodiscard]] bool Wants(size_t output) const { return output < outputs_.size() && !node_.outputs[output].empty(); }
  void Set(size_t output, Operand operand);
  void Set(size_t output, Value value) { Set(output, Operand{value}); }
  void Return(Value value) { Set(0, value); }
  std::vector<Operand> TakeOutputs() && { return std::move(outputs_); }

 private:
  // `single` demands one element.
  [[nodiscard]] Tensor Read(size_t input, bool single) const;

  Scope& scope_;
  const onnx::Node& node_;
  const Operator& row_;
  int64_t opset_;
  const std::vector<Operand>& inputs_;
  std::vector<Operand> outputs_;
};

}  // namespace ontrain::lowering
