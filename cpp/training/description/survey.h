#pragma once

#include <optional>
#include <string>

#include "formats/onnx.h"
#include "onnx/graph_index.h"

namespace ontrain::training {

// Ends a walk in a graph with a cycle.
inline constexpr int kLongestPath = 64;

// A model as the rules of this folder read it: indexed, and with its functions opened up. It holds only while the model
// keeps its nodes and names.
class Survey {
 public:
  explicit Survey(const onnx::Model& model);
  Survey(const Survey&) = delete;
  Survey& operator=(const Survey&) = delete;
  ~Survey() = default;

  // As it was given.
  [[nodiscard]] const onnx::Model& model() const { return model_; }
  [[nodiscard]] const onnx::Graph& graph() const { return graph_; }
  [[nodiscard]] const onnx::GraphIndex& index() const { return index_; }

  // The stored tensor that a value is made of, by nodes that read no other data. Null if there is none.
  [[nodiscard]] const StoredTensor* StoredBehind(std::string value) const;
  // The number in a value that is stored and has one throughout.
  [[nodiscard]] std::optional<double> NumberIn(const std::string& value) const;
  // The node that computed a value, behind any that only rearrange or quantize it. Null for an input or a constant.
  [[nodiscard]] const onnx::Node* SourceOf(std::string value) const;
  // The operand that a sum, difference, product or quotient adjusts by a stored tensor. Null for any other node.
  [[nodiscard]] const std::string* AdjustedBy(const onnx::Node& node) const;
  // The product or convolution that gives a value, also through the scaling of an integer one. Null if there is none.
  [[nodiscard]] const onnx::Node* ProductBehind(const std::string& value) const;

 private:
  const onnx::Model& model_;
  std::optional<onnx::Model> inlined_;
  const onnx::Graph& graph_;
  onnx::GraphIndex index_;
};

bool IsProduct(const onnx::Node& node);

// The output that losses score and heads replace by default: the first that is not known to hold labels or a constant.
const std::string& MainOutput(const onnx::Graph& graph);

}  // namespace ontrain::training
