#include "training/model/quantize.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "lowering/traits.h"
#include "onnx/node_writer.h"
#include "training/model/linear_nodes.h"
#include "training/model/unmerge.h"

namespace ontrain::training {
namespace {

using lowering::kMicrosoftDomain;
using onnx::Attribute;

constexpr int64_t kBlock = 32;
constexpr int64_t kDynamicQuantizeOpset = 11;

// Numbers that share a scale.
struct Group {
  const float* first;
  int64_t count;
  int64_t stride;

  float operator[](int64_t i) const { return first[i * stride]; }

  // The least and the largest of them and zero.
  [[nodiscard]] std::pair<float, float> Range() const {
    float low = 0;
    float high = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (!std::isfinite((*this)[i])) Fail(ErrorCode::kNonFinite, "A weight that is not finite cannot be quantized.");
      low = std::min(low, (*this)[i]);
      high = std::max(high, (*this)[i]);
    }
    return {low, high};
  }
};

// The weights of one output of a layer, from its input `start` on.
Group Column(const Tensor& matrix, bool transposed, int64_t column, int64_t start, int64_t count) {
  const int64_t row = matrix.shape()[1];
  return {matrix.data<float>() + (transposed ? column * row + start : start * row + column), count,
          transposed ? 1 : row};
}

uint8_t Level(float number, float highest) { return static_cast<uint8_t>(std::clamp(number, 0.0F, highest)); }

// Writes the levels `stride` apart.
void ToBytes(const Group& group, uint8_t* levels, int64_t stride, float& scale, uint8_t& zero_point) {
  const auto [low, high] = group.Range();
  const double step = (high - low) / 255.0;
  scale = std::isnormal(static_cast<float>(step)) ? static_cast<float>(step) : 1;
  zero_point = Level(std::rint(-low / scale), 255);
  for (int64_t i = 0; i < group.count; ++i) {
    levels[i * stride] = Level(std::rint(group[i] / scale) + static_cast<float>(zero_point), 255);
  }
}

// Adds the levels to zeroed bytes, two in each, and gives the scale. The number that is farthest from zero gets level
// 0.
float ToNibbles(const Group& group, uint8_t* levels) {
  const auto [low, high] = group.Range();
  const float scale = (high > -low ? high : low) / -8;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  for (int64_t i = 0; i < group.count; ++i) levels[i / 2] |= Level(std::round(group[i] * inverse + 8), 15) << i % 2 * 4;
  return scale;
}

bool IsLookup(const onnx::Node& node, const std::string& table) {
  return node.op_type == "Gather" && InputOf(node, 0) == table;
}

// The layer, if the node is nothing but a float32 product with this matrix, and perhaps a bias.
std::optional<LinearNode> AsPlainLinear(const onnx::Node& node, const std::string& matrix,
                                        const onnx::GraphIndex& index) {
  std::optional<LinearNode> linear = AsLinear(node, index);
  const Attribute* beta = node.FindAttribute("beta");
  const bool is_plain = linear && IsOneOf(node.op_type, "MatMul Gemm") && linear->weight == matrix &&
                        !linear->quantized && linear->type == StoredType::kFloat32 && linear->alpha == 1 &&
                        (beta == nullptr || beta->f == 1);
  if (!is_plain) linear.reset();
  return linear;
}

// Works out what to change while the graph is as its index has it, and then changes it.
class Quantizer {
 public:
  Quantizer(onnx::Model& model, int bits)
      : model_(model), index_(model.graph), names_(model.graph), in_bytes_(bits == 8) {}

  void Plan(const std::string& name, const StoredTensor& matrix) {
    const std::vector<onnx::Reader> readers = lowering::ConsumersOf(name, index_);
    bool is_table = false;
    for (const onnx::Reader& reader : readers) {
      if (in_bytes_ && IsLookup(*reader.node, name) && matrix.type == StoredType::kFloat32) {
        is_table = true;
      } else if (reader.input != 1 || !AsPlainLinear(*reader.node, name, index_)) {
        return;
      }
    }
    // For those that read the matrix as it is stored, and for those that transpose it. A table serves both.
    Names forms[2];
    for (const onnx::Reader& reader : readers) {
      const std::optional<LinearNode> linear = AsPlainLinear(*reader.node, name, index_);
      const bool transposed = linear && linear->stored_transposed;
      Names& form = forms[transposed && !is_table ? 1 : 0];
      if (form.empty()) {
        form = is_table ? StoreTable(name, matrix.Values()) : StoreLayer(name, matrix.Values(), transposed);
      }
      Replace(*reader.node, linear, form, transposed && is_table);
    }
  }

  void Apply() {
    if (stored_.empty()) {
      Fail(ErrorCode::kUnsupported, "The model has no float32 linear layer of its own that could be quantized. ",
           "Export it without `quantize`.");
    }
    for (StoredTensor& tensor : stored_) model_.graph.initializers.push_back(std::move(tensor));
    // Inner graphs first, so that the outer ones see what those no longer read.
    for (onnx::Graph* graph : AllGraphs(model_.graph) | std::views::reverse) {
      std::vector<onnx::Node> nodes;
      for (onnx::Node& node : graph->nodes) {
        const auto found = replacements_.find(&node);
        for (onnx::Node& each : found == replacements_.end() ? std::span(&node, 1) : std::span(found->second)) {
          nodes.push_back(std::move(each));
        }
      }
      graph->nodes = std::move(nodes);
      Prune(*graph);
    }
  }

 private:
  std::string Store(const std::string& name, const char* suffix, const Tensor& values) {
    return stored_.emplace_back(StoredTensor::From(names_.Take(name + suffix), values)).name;
  }

  Names StoreBytes(const std::string& name, const Tensor& levels, const Tensor& scales, const Tensor& zero_points) {
    return {Store(name, "_quantized", levels), Store(name, "_scale", scales), Store(name, "_zero_point", zero_points)};
  }

  Names StoreTable(const std::string& name, const Tensor& table) {
    const Tensor levels(DataType::kUint8, table.shape());
    const Tensor scale(DataType::kFloat32, {});
    const Tensor zero_point(DataType::kUint8, {});
    ToBytes({table.data<float>(), table.size(), 1}, levels.data<uint8_t>(), 1, *scale.data<float>(),
            *zero_point.data<uint8_t>());
    return StoreBytes(name, levels, scale, zero_point);
  }

  Names StoreLayer(const std::string& name, const Tensor& matrix, bool transposed) {
    const int64_t inputs = matrix.shape()[transposed ? 1 : 0];
    const int64_t outputs = matrix.shape()[transposed ? 0 : 1];
    if (in_bytes_) {
      const Tensor levels(DataType::kUint8, {inputs, outputs});
      const Tensor scales(DataType::kFloat32, {outputs});
      const Tensor zero_points(DataType::kUint8, {outputs});
      for (int64_t i = 0; i < outputs; ++i) {
        ToBytes(Column(matrix, transposed, i, 0, inputs), levels.data<uint8_t>() + i, outputs, scales.data<float>()[i],
                zero_points.data<uint8_t>()[i]);
      }
      return StoreBytes(name, levels, scales, zero_points);
    }
    const int64_t blocks = DivideRoundingUp(inputs, kBlock);
    const Tensor levels = Tensor::Zeros(DataType::kUint8, {outputs, blocks, kBlock / 2});
    const Tensor scales(DataType::kFloat32, {outputs, blocks});
    for (int64_t i = 0; i < scales.size(); ++i) {
      const int64_t start = i % blocks * kBlock;
      const Group block = Column(matrix, transposed, i / blocks, start, std::min(kBlock, inputs - start));
      scales.data<float>()[i] = ToNibbles(block, levels.data<uint8_t>() + i * kBlock / 2);
    }
    return {Store(name, "_Q4", levels), Store(name, "_scales", scales)};
  }

  // `form` names the levels, the scales and, for bytes, the zero points. A node that is not `linear` is a lookup.
  void Replace(const onnx::Node& node, const std::optional<LinearNode>& linear, const Names& form, bool transpose) {
    std::vector<onnx::Node>& nodes = replacements_[&node];
    onnx::NodeWriter writer(nodes, names_, model_.OpsetVersion().value_or(0), "quantized");
    // The node's name and metadata tell its module, by which LoRA finds it.
    const auto in_place = [&](const char* op, Names inputs, std::vector<Attribute> attributes) {
      std::string result = writer.Add(op, std::move(inputs), std::move(attributes));
      nodes.back().name = node.name;
      nodes.back().metadata = node.metadata;
      return result;
    };
    if (!linear) {
      writer.Add("DequantizeLinear",
                 {in_place("Gather", {form[0], InputOf(node, 1)}, node.attributes), form[1], form[2]});
    } else if (in_bytes_) {
      const std::string x = writer.Add("DynamicQuantizeLinear", {linear->input});
      const Names made = {x, names_.Take(x + "_scale"), names_.Take(x + "_zero_point")};
      nodes.back().outputs = made;
      const std::string levels = transpose ? writer.Transpose(form[0], {1, 0}) : form[0];
      const std::string sums = in_place("MatMulInteger", {x, levels, made[2], form[2]}, {});
      writer.Add("Mul", {writer.Cast(sums, StoredType::kFloat32), writer.Add("Mul", {made[1], form[1]})});
    } else {
      in_place("MatMulNBits", {linear->input, form[0], form[1]},
               {Attribute::Int("K", linear->inputs), Attribute::Int("N", linear->outputs), Attribute::Int("bits", 4),
                Attribute::Int("block_size", kBlock)});
      nodes.back().domain = kMicrosoftDomain;
    }
    if (!InputOf(node, 2).empty()) writer.Add("Add", {nodes.back().outputs[0], node.inputs[2]});
    writer.Finish(node.outputs[0]);
  }

  onnx::Model& model_;
  const onnx::GraphIndex index_;
  onnx::NameSource names_;
  const bool in_bytes_;
  std::vector<StoredTensor> stored_;
  std::unordered_map<const onnx::Node*, std::vector<onnx::Node>> replacements_;
};

}  // namespace

void Quantize(onnx::Model& model, int bits, const NameSet& kept) {
  if (bits == 8 && model.OpsetVersion().value_or(0) < kDynamicQuantizeOpset) {
    Fail(ErrorCode::kUnsupported, "Quantizing to 8 bits needs opset 11 or later. Convert the model to that first.");
  }
  Quantizer quantizer(model, bits);
  for (onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graph)) {
      if (constant.tensor.dims.size() == 2 && !kept.contains(constant.name))
        quantizer.Plan(constant.name, constant.tensor);
    }
  }
  quantizer.Apply();
  if (bits == 4 && !model.OpsetVersion(kMicrosoftDomain)) model.opsets.push_back({std::string(kMicrosoftDomain), 1});
  AllowNewInitializers(model);
}

}  // namespace ontrain::training
