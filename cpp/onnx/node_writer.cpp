#include "onnx/node_writer.h"

#include <utility>

namespace ontrain::onnx {

NodeWriter::NodeWriter(std::vector<Node>& nodes, NameSource& names, int64_t opset, const std::string& module)
    : nodes_(nodes), names_(names), opset_(opset), path_("/" + module + "/") {}

std::string NodeWriter::Add(const std::string& op, Names inputs, std::vector<Attribute> attributes) {
  Node node;
  node.op_type = op;
  node.name = names_.Take(path_ + op);
  node.inputs = std::move(inputs);
  node.outputs = {names_.Take(node.name + "_output_0")};
  node.attributes = std::move(attributes);
  return nodes_.emplace_back(std::move(node)).outputs[0];
}

std::string NodeWriter::AddWithAxes(const std::string& op, const std::string& x, const Shape& axes, int64_t since,
                                    std::vector<Attribute> attributes) {
  if (opset_ >= since) return Add(op, {x, Constant(Tensor::FromInts({std::ssize(axes)}, axes))}, std::move(attributes));
  attributes.push_back(Attribute::Ints("axes", axes));
  return Add(op, {x}, std::move(attributes));
}

std::string NodeWriter::Constant(Tensor value) {
  Attribute attribute;
  attribute.name = "value";
  attribute.type = AttributeType::kTensor;
  attribute.tensors.push_back(StoredTensor::From("", std::move(value)));
  return Add("Constant", {}, {std::move(attribute)});
}

std::string NodeWriter::Cast(const std::string& x, StoredType type) {
  return Add("Cast", {x}, {Attribute::Int("to", static_cast<int64_t>(type))});
}

std::string NodeWriter::Dropout(const std::string& x, float ratio) {
  constexpr int64_t kRatioInputOpset = 12;
  if (ratio == 0) return x;
  return opset_ >= kRatioInputOpset ? Add("Dropout", {x, Float(ratio)})
                                    : Add("Dropout", {x}, {Attribute::Float("ratio", ratio)});
}

std::string NodeWriter::Transpose(const std::string& x, Shape permutation) {
  return Add("Transpose", {x}, {Attribute::Ints("perm", std::move(permutation))});
}

}  // namespace ontrain::onnx
