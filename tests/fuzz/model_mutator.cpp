// Most changes to a model's bytes fall in its weights or break its protobuf. These change what it means instead.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "base/error.h"
#include "formats/onnx_io.h"
#include "lowering/registry.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ontrain::fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  size_t Below(size_t bound) { return random_() % bound; }

  void Mutate(onnx::Model& model) {
    onnx::Graph& graph = model.graph;
    if (graph.nodes.empty()) return;
    onnx::Node& node = Pick(graph.nodes);
    switch (Below(10)) {
      case 0:
        return ChangeOperator(model, node);
      case 1:
        return Rewire(graph, node);
      case 2:
        return node.outputs.resize(Below(4), Text("extra", Below(4)));
      case 3:
        return AddAttribute(model, node);
      case 4:
        if (!graph.inputs.empty()) ChangeInput(Pick(graph.inputs));
        return;
      case 5:
        return FeedConstant(graph, node);
      case 6:
        if (!graph.initializers.empty()) ChangeTensor(Pick(graph.initializers));
        return;
      case 7:
        Pick(model.opsets).version = static_cast<int64_t>(Below(lowering::kNewestOpset + 1));
        return;
      default:
        if (!node.attributes.empty()) ChangeAttribute(Pick(node.attributes));
    }
  }

 private:
  template <typename Items>
  auto Pick(Items& items) -> decltype(items[0]) {
    return items[Below(items.size())];
  }

  int64_t Number() {
    static constexpr auto kEdges =
        std::to_array<int64_t>({INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, int64_t{1} << 32, 1 << 16, 1 << 30, 64});
    return Below(5) == 0 ? Pick(kEdges) : static_cast<int64_t>(Below(9)) - 3;
  }

  float Real() {
    static constexpr auto kEdges = std::to_array<float>({0, 0.5F, -1, 2, 1e-30F, 1e30F, INFINITY, NAN});
    return Pick(kEdges);
  }

  void ChangeList(std::vector<int64_t>& values) {
    if (Below(4) == 0) values.resize(Below(6), 1);
    if (!values.empty()) Pick(values) = Number();
  }

  void ChangeOperator(onnx::Model& model, onnx::Node& node) {
    static const std::vector<const lowering::Operator*> rows = lowering::Registry::Standard().All();
    const lowering::Operator& row = *Pick(rows);
    node.op_type = row.name;
    node.domain = row.domain;
    std::erase_if(node.attributes,
                  [&](const auto& kept) { return row.attributes.find(kept.name) == std::string::npos; });
    if (!model.OpsetVersion(row.domain)) model.opsets.push_back({node.domain, row.since});
  }

  std::string& AnInput(onnx::Node& node) {
    const size_t index = Below(node.inputs.size() + 1);
    return index < node.inputs.size() ? node.inputs[index] : node.inputs.emplace_back();
  }

  void Rewire(onnx::Graph& graph, onnx::Node& node) {
    const onnx::Node& other = Pick(graph.nodes);
    const std::vector<std::string> names = Below(2) == 0 ? other.inputs : other.outputs;
    AnInput(node) = names.empty() || Below(6) == 0 ? "" : Pick(names);
  }

  void FeedConstant(onnx::Graph& graph, onnx::Node& node) {
    std::vector<int64_t> values(Below(5));
    for (int64_t& value : values) value = Number();
    const Shape shape = values.size() == 1 && Below(2) == 0 ? Shape{} : Shape{std::ssize(values)};
    const DataType type = Below(3) == 0 ? DataType::kFloat32 : DataType::kInt64;
    const std::string& name = AnInput(node) = Text("constant", graph.initializers.size());
    graph.initializers.push_back(StoredTensor::From(name, Tensor::FromInts(shape, values, type)));
  }

  // One that the operator lists, as "name" or "name=first|second".
  void AddAttribute(const onnx::Model& model, onnx::Node& node) {
    const int64_t opset = model.OpsetVersion(node.domain).value_or(1);
    const lowering::Operator* row = lowering::Registry::Standard().Find(node.domain, node.op_type, opset);
    if (row == nullptr) return;
    const std::string entry = Word(row->attributes, ' ');
    const size_t equals = entry.find('=');
    std::string name = entry.substr(0, equals);
    std::erase_if(node.attributes, [&](const onnx::Attribute& attribute) { return attribute.name == name; });
    const std::array choices = {onnx::Attribute::Int(name, Number()), onnx::Attribute::Float(name, Real()),
                                onnx::Attribute::Ints(name, {Number(), Number()}),
                                onnx::Attribute::String(name, Word(entry.substr(equals + 1), '|'))};
    node.attributes.push_back(Pick(choices));
  }

  std::string Word(std::string_view words, char separator) {
    const size_t end = words.find(separator, Below(words.size() + 1));
    words = words.substr(0, end);
    return std::string(words.substr(words.rfind(separator) + 1));
  }

  void ChangeInput(onnx::ValueInfo& input) {
    static constexpr std::array kTypes = {StoredType::kFloat32, StoredType::kInt64, StoredType::kInt32,
                                          StoredType::kUint8,   StoredType::kInt8,  StoredType::kBool};
    if (Below(4) == 0) {
      input.type = Pick(kTypes);
    } else if (!input.dims || input.dims->empty() || Below(3) == 0) {
      input.dims = std::vector<onnx::Dimension>(Below(6));
    } else {
      Pick(*input.dims).size = static_cast<int64_t>(Below(10));
    }
  }

  void ChangeTensor(StoredTensor& tensor) {
    if (!CoreTypeOf(tensor.type) || !tensor.data.has_data()) return;
    if (tensor.data.size() == 0 || Below(3) == 0) {
      if (Below(2) == 0) tensor.dims.resize(Below(5), 1);
      if (!tensor.dims.empty()) Pick(tensor.dims) = static_cast<int64_t>(Below(6));
      tensor.data = Tensor::Zeros(tensor.data.type(), tensor.dims);
    } else if (tensor.data.type() == DataType::kFloat32) {
      tensor.data.data<float>()[Below(tensor.data.size())] = Real();
    } else if (tensor.data.type() == DataType::kInt64) {
      tensor.data.data<int64_t>()[Below(tensor.data.size())] = Number();
    }
  }

  void ChangeAttribute(onnx::Attribute& attribute) {
    attribute.i = Number();
    attribute.f = Real();
    if (attribute.type == onnx::AttributeType::kInts) ChangeList(attribute.ints);
    for (StoredTensor& tensor : attribute.tensors) ChangeTensor(tensor);
  }

  std::mt19937 random_;
};

}  // namespace
}  // namespace ontrain::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace ontrain;
  fuzz::Mutator mutator(seed);
  if (mutator.Below(5) == 0) return LLVMFuzzerMutate(data, size, max_size);
  try {
    onnx::Model model = onnx::ReadModel(std::as_bytes(std::span(data, size)));
    mutator.Mutate(model);
    Encoder encoder = onnx::EncodeModel(model);
    if (std::cmp_greater(encoder.size(), max_size)) return size;
    return encoder.Read(std::as_writable_bytes(std::span(data, max_size)));
  } catch (const Error&) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
}
