#include "model_builder.h"

#include <algorithm>

#include "base/random.h"

namespace ontrain::lowering {
namespace {

onnx::Attribute EmptyAttribute(const char* name, onnx::AttributeType type) {
  onnx::Attribute attribute;
  attribute.name = name;
  attribute.type = type;
  return attribute;
}

void Declare(std::vector<onnx::ValueInfo>& values, const NameList& names) {
  for (const Name& name : names) values.emplace_back().name = name;
}

}  // namespace

Setting::Setting(const char* name, std::vector<float> values)
    : attribute(EmptyAttribute(name, onnx::AttributeType::kFloats)) {
  attribute.floats = std::move(values);
}

Setting::Setting(const char* name, NameList values) : attribute(EmptyAttribute(name, onnx::AttributeType::kStrings)) {
  attribute.strings = std::move(values);
}

Setting::Setting(const char* name, onnx::Graph graph) : attribute(EmptyAttribute(name, onnx::AttributeType::kGraph)) {
  attribute.graphs.push_back(std::move(graph));
}

ModelBuilder::ModelBuilder(uint64_t seed) : key_(MixKey(seed, "model")) {
  model.ir_version = 10;
  model.opsets = {{"", 24}, {"com.microsoft", 1}};
}

int64_t ModelBuilder::Draw(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(MixKey(key_, draws_++) % static_cast<uint64_t>(high - low + 1));
}

double ModelBuilder::Real(double low, double high) { return low + ((high - low) * RandomUniform(key_, draws_++)); }

Shape ModelBuilder::DrawList(int64_t count, int64_t low, int64_t high) {
  Shape list(static_cast<size_t>(count));
  for (int64_t& number : list) number = Draw(low, high);
  return list;
}

Shape ModelBuilder::DrawBroadcast(const Shape& shape) {
  Shape smaller(shape.begin() + static_cast<int>(Coin() ? 0 : Draw(0, std::ssize(shape))), shape.end());
  for (int64_t& dim : smaller) dim = Draw(0, 2) == 0 ? 1 : dim;
  return smaller;
}

Shape ModelBuilder::DrawPermutation(int64_t count) {
  Shape permutation = Iota(count);
  for (int64_t i = 1; i < count; ++i) std::swap(permutation[i], permutation[Draw(0, i)]);
  return permutation;
}

Name ModelBuilder::Data(const Shape& shape, double low, double high) {
  if (shape.size() < 2 || Coin()) return Input(RandomFloats(shape, low, high));
  const Shape order = DrawPermutation(std::ssize(shape));
  return Op("Transpose", {Input(RandomFloats(Permute(shape, order), low, high))},
            {{"perm", InversePermutation(order)}});
}

Name ModelBuilder::Input(Tensor values) {
  const Name name = NewName();
  Declare(model.graph.inputs, {name});
  model.graph.inputs.back().type = StoredTypeOf(values.type());
  feeds.emplace_back(name, std::move(values));
  return name;
}

Name ModelBuilder::Constant(Tensor values) { return Stored(StoredTensor::From("", std::move(values))); }

Name ModelBuilder::Stored(StoredTensor tensor) {
  tensor.name = NewName();
  return model.graph.initializers.emplace_back(std::move(tensor)).name;
}

Tensor ModelBuilder::RandomFloats(const Shape& shape, double low, double high) {
  const Tensor tensor(DataType::kFloat32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(Real(low, high));
  return tensor;
}

Name ModelBuilder::RandomInts(const Shape& shape, int64_t low, int64_t high, DataType type) {
  return Constant(Tensor::FromInts(shape, DrawList(ElementCount(shape), low, high), type));
}

NameList ModelBuilder::Node(const std::string& op, NameList inputs, const Settings& settings, int outputs) {
  onnx::Node& node = model.graph.nodes.emplace_back();
  const size_t dot = op.rfind('.');
  node.op_type = op.substr(dot + 1);
  if (dot != std::string::npos) node.domain = op.substr(0, dot);
  node.inputs = std::move(inputs);
  for (const Setting& setting : settings) node.attributes.push_back(setting.attribute);
  for (int i = 0; i < outputs; ++i) node.outputs.push_back(NewName());
  return node.outputs;
}

onnx::Graph ModelBuilder::Subgraph(int inputs, const std::function<NameList(const NameList&)>& build) {
  onnx::Graph graph;
  graph.name = NewName();
  NameList names(inputs);
  std::generate(names.begin(), names.end(), [this] { return NewName(); });
  Declare(graph.inputs, names);
  std::swap(graph.nodes, model.graph.nodes);
  Declare(graph.outputs, build(names));
  std::swap(graph.nodes, model.graph.nodes);
  return graph;
}

void ModelBuilder::SetOutputs(const NameList& names) {
  model.graph.outputs.clear();
  Declare(model.graph.outputs, names);
}

}  // namespace ontrain::lowering
