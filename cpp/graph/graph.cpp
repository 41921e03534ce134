#include "graph/graph.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/limits.h"
#include "base/random.h"

namespace ontrain {
namespace {

uint64_t HashList(uint64_t hash, const Shape& list) {
  for (const int64_t item : list) hash = MixKey(hash, static_cast<uint64_t>(item));
  return hash;
}

// Covers the attributes that tell apart the many nodes on one input, or on none. Equality checks the rest.
uint64_t HashAttributes(uint64_t hash, const Attributes& attributes) {
  constexpr size_t kComparedBytes = 256;
  if (const auto* slot = std::get_if<InputSlot>(&attributes)) return MixKey(hash, static_cast<uint64_t>(slot->index));
  if (const auto* region = std::get_if<Region>(&attributes)) return HashList(hash, region->starts);
  if (const auto* random = std::get_if<RandomStream>(&attributes)) return MixKey(hash, random->stream);
  if (const auto* tensor = std::get_if<Tensor>(&attributes)) {
    // A large constant is found again only by its address.
    if (tensor->byte_size() > kComparedBytes) return MixKey(hash, reinterpret_cast<uintptr_t>(tensor->data<char>()));
    return MixKey(hash, std::string_view(tensor->data<char>(), tensor->bytes().size()));
  }
  return hash;
}

uint64_t HashNode(Op op, const Attributes& attributes, const std::vector<Value>& inputs, const Shape& shape) {
  uint64_t hash = HashList(HashAttributes(static_cast<uint64_t>(op), attributes), shape);
  for (const Value input : inputs) hash = MixKey(hash, input ? static_cast<uint64_t>(input.id()) + 1 : 0);
  return hash;
}

bool HasOutputs(const Node& node, const std::vector<TensorType>& outputs) {
  return std::equal(
      node.outputs.begin(), node.outputs.end(), outputs.begin(), outputs.end(),
      [](Value value, const TensorType& type) { return value.type() == type.type && value.shape() == type.shape; });
}

}  // namespace

Graph::Graph(Evaluator evaluator) : evaluator_(evaluator), origins_{"the graph"} {}

Graph::~Graph() = default;

Value Graph::Input(int slot, DataType type, Shape shape) {
  return Add(Op::kInput, InputSlot{slot}, {}, {{type, std::move(shape)}}).outputs[0];
}

Value Graph::Feed(int slot, const Tensor& current) {
  const Value value = Input(slot, current.type(), current.shape());
  if (current.has_data() && current.size() <= limits::kShapeInputElements) {
    feeds_[value.id()] = current;
    evaluable_[value.node().id] = true;
  }
  return value;
}

Value Graph::Constant(Tensor tensor) {
  std::vector<TensorType> outputs = {{tensor.type(), tensor.shape()}};
  return Add(Op::kConstant, std::move(tensor), {}, std::move(outputs)).outputs[0];
}

Value Graph::Float(float value) { return Constant(Tensor::FromFloats({}, {value})); }

Value Graph::Scalar(DataType type, double value) {
  if (type == DataType::kFloat32) return Float(static_cast<float>(value));
  const bool fits = value > -0x1p63 && value < 0x1p63;
  return Constant(
      Tensor::FromInts({}, {fits ? static_cast<int64_t>(value) : SaturateToInt64(static_cast<float>(value))}, type));
}

Value Graph::Int(int64_t value) { return Constant(Tensor::FromInts({}, {value})); }

Value Graph::Ints(const std::vector<int64_t>& values) {
  return Constant(Tensor::FromInts({std::ssize(values)}, values));
}

void Graph::BeginOrigin(std::string description) {
  origins_.push_back(std::move(description));
  origin_ = static_cast<int>(origins_.size()) - 1;
}

Node& Graph::Add(Op op, Attributes attributes, std::vector<Value> inputs, std::vector<TensorType> outputs) {
  const uint64_t hash = HashNode(op, attributes, inputs, outputs[0].shape);
  for (auto [entry, end] = nodes_by_hash_.equal_range(hash); entry != end; ++entry) {
    Node& twin = *entry->second;
    if (twin.op == op && twin.inputs == inputs && HasOutputs(twin, outputs) && twin.attributes == attributes) {
      return twin;
    }
  }

  if (node_count() >= limits::kGraphNodes) {
    Fail(ErrorCode::kUnsupported, "The model unfolds into more than the limit of ", limits::kGraphNodes,
         " operations for these input shapes. Shorter sequences would help.");
  }
  for (const TensorType& output : outputs) {
    if (std::ssize(output.shape) > limits::kViewRank) {
      Fail(ErrorCode::kUnsupported, "A tensor of rank ", output.shape.size(), " is past the limit of ", limits::kRank,
           " axes.");
    }
    ElementCount(output.shape);
  }

  bool constant = op != Op::kInput;
  bool evaluable = constant;
  for (const Value input : inputs) {
    constant = constant && (!input || input.node().constant);
    evaluable = evaluable && (!input || CanEvaluate(input));
  }
  evaluable_.push_back(evaluable);
  Node& node =
      nodes_.emplace_back(Node{op, std::move(attributes), std::move(inputs), {}, node_count(), origin_, constant});
  for (TensorType& output : outputs) {
    Shape strides = ContiguousStrides(output.shape);
    Value::Data& data = values_.emplace_back(
        Value::Data{this, &node, value_count(), output.type, std::move(output.shape), nullptr, 0, std::move(strides)});
    data.base = &data;
    node.outputs.emplace_back(&data);
  }
  nodes_by_hash_.emplace(hash, &node);
  return node;
}

Value Graph::AddView(Op op, Attributes attributes, Value input, Shape shape, Shape strides, int64_t offset) {
  const Value view = Add(op, std::move(attributes), {input}, {{input.type(), std::move(shape)}}).outputs[0];
  Value::Data& data = values_[view.id()];
  data.base = &values_[input.base().id()];
  // An empty view stays at the start, so that no pointer leaves its buffer.
  if (view.size() > 0) {
    data.offset = offset;
    data.strides = std::move(strides);
  }
  return view;
}

}  // namespace ontrain
