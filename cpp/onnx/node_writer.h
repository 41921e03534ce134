#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/onnx.h"
#include "onnx/graph_tools.h"

namespace ontrain::onnx {

// Appends nodes that are valid in a model's opset, named after a module. Each call gives the name of the result.
class NodeWriter {
 public:
  NodeWriter(std::vector<Node>& nodes, NameSource& names, int64_t opset, const std::string& module);

  std::string Add(const std::string& op, Names inputs, std::vector<Attribute> attributes = {});
  // For operators whose axes became an input in the opset `since`.
  std::string AddWithAxes(const std::string& op, const std::string& x, const Shape& axes, int64_t since,
                          std::vector<Attribute> attributes = {});
  std::string Constant(Tensor value);
  std::string Float(float value) { return Constant(Tensor::FromFloats({}, {value})); }
  std::string Cast(const std::string& x, StoredType type);
  std::string Transpose(const std::string& x, Shape permutation);
  // Gives x itself for a ratio of 0.
  std::string Dropout(const std::string& x, float ratio);
  // Names the result of the last node.
  void Finish(const std::string& output) { nodes_.back().outputs[0] = output; }

 private:
  std::vector<Node>& nodes_;
  NameSource& names_;
  int64_t opset_;
  std::string path_;
};

}  // namespace ontrain::onnx
