#include "training/model/head.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/text.h"
#include "onnx/graph_tools.h"
#include "onnx/node_writer.h"
#include "training/model/unmerge.h"

namespace ontrain::training {
namespace {

using onnx::Attribute;

// From these opsets, the axes are an input.
constexpr int64_t kSumAxesOpset = 13;
constexpr int64_t kMeanAxesOpset = 18;

// [batch, sequence]: the share of each token in the pooled features.
std::string TokenShares(onnx::NodeWriter& writer, const HeadOptions& head) {
  const Pooling pool = head.pool;
  const std::string mask = writer.Cast(head.mask, StoredType::kFloat32);
  if (pool == Pooling::kFirst || pool == Pooling::kLast) {
    const std::string seen = writer.Add("CumSum", {mask, writer.Constant(Tensor::FromInts({}, {1}))},
                                        {Attribute::Int("reverse", pool == Pooling::kLast ? 1 : 0)});
    // Among the unmasked tokens, 2 - seen is positive at one alone.
    return writer.Add("Mul", {mask, writer.Add("Relu", {writer.Add("Sub", {writer.Float(2), seen})})});
  }
  const std::string count = writer.AddWithAxes("ReduceSum", mask, {1}, kSumAxesOpset);
  return writer.Add("Div", {mask, writer.Add("Max", {count, writer.Float(1)})});
}

// Gives [batch, features].
std::string Pool(onnx::NodeWriter& writer, const HeadLayout& head, std::string x) {
  const Pooling pool = head.settings.pool;
  const int64_t first_axis = head.channels_first ? 2 : 1;
  if (head.masked) {
    if (head.channels_first) x = writer.Transpose(x, {0, 2, 1});
    const std::string shares = writer.AddWithAxes("Unsqueeze", TokenShares(writer, head.settings), {1}, kSumAxesOpset);
    return writer.Add("Flatten", {writer.Add("MatMul", {shares, x})});
  }
  if (pool == Pooling::kFirst || pool == Pooling::kLast) {
    const std::string position = writer.Constant(Tensor::FromInts({}, {pool == Pooling::kLast ? -1 : 0}));
    return writer.Add("Gather", {x, position}, {Attribute::Int("axis", first_axis)});
  }
  Shape axes = Iota(head.rank - 2);
  for (int64_t& axis : axes) axis += first_axis;
  return writer.AddWithAxes("ReduceMean", x, axes, kMeanAxesOpset, {Attribute::Int("keepdims", 0)});
}

bool HasOtherFloatTypes(const onnx::Graph& graph) {
  return std::any_of(graph.initializers.begin(), graph.initializers.end(), [](const StoredTensor& tensor) {
    return tensor.type != StoredType::kFloat32 && CoreTypeOf(tensor.type) == DataType::kFloat32;
  });
}

bool IsPooled(const HeadLayout& head) { return head.rank == 2 || head.settings.pool != Pooling::kNone; }

Shape ChannelsLastOrder(int rank) {
  Shape order = Iota(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// As floats, on the last axis, and pooled if the layout says so.
std::string Features(onnx::NodeWriter& writer, const onnx::Graph& graph, const HeadLayout& head, std::string x) {
  if (!head.quantization.empty()) x = writer.Add("DequantizeLinear", {x, head.quantization[0], head.quantization[1]});
  if (HasOtherFloatTypes(graph)) x = writer.Cast(x, StoredType::kFloat32);
  if (!IsPooled(head)) return head.channels_first ? writer.Transpose(x, ChannelsLastOrder(head.rank)) : x;
  if (head.flattens) {
    const Shape shape = head.channels_first ? Shape{0, head.features, -1} : Shape{0, -1, head.features};
    x = writer.Add("Reshape", {x, writer.Constant(Tensor::FromInts({3}, shape))});
  }
  if (head.time_major) x = writer.Transpose(x, {1, 0, 2});
  return head.rank > 2 ? Pool(writer, head, x) : x;
}

// Makes the last node's result the first output. Without a `width`, it has one number for each position.
void AddOutput(onnx::Graph& graph, const HeadLayout& head, const char* name, std::optional<int64_t> width) {
  std::vector<onnx::Dimension> dims(IsPooled(head) || !width ? 2 : head.rank);
  dims[head.time_major && !IsPooled(head) ? 1 : 0].symbol = head.batch_symbol;
  if (width) dims[dims.size() == 3 ? 2 : 1].size = *width;
  graph.nodes.back().outputs[0] = name;
  graph.outputs.insert(graph.outputs.begin(), {.name = name, .type = StoredType::kFloat32, .dims = std::move(dims)});
}

}  // namespace

Names OutputsOfHead(const HeadOptions& head) {
  return head.type == HeadType::kSpan ? Names{kStartOutput, kEndOutput} : Names{kHeadOutput};
}

std::vector<ParameterInfo> ParametersOfHead(const HeadOptions& head, int64_t features) {
  std::vector<ParameterInfo> parameters;
  const auto add = [&](const std::string& module, int64_t outputs) {
    parameters.push_back({module + ".weight", module, {outputs, std::exchange(features, outputs)}, true});
    parameters.push_back({module + ".bias", module, {outputs}, true});
  };
  for (const int64_t size : head.hidden.value_or(Shape())) add(Text("head.hidden.", parameters.size() / 2), size);
  add("head", head.classes);
  return parameters;
}

void AddHead(onnx::Model& model, const HeadLayout& head, const std::string& x, const std::string& prefix,
             bool dropout) {
  onnx::Graph& graph = model.graph;
  onnx::NameSource names(graph);
  onnx::NodeWriter writer(graph.nodes, names, model.OpsetVersion().value_or(0), "head");
  std::string y = Features(writer, graph, head, x);
  const std::vector<ParameterInfo> parameters = ParametersOfHead(head.settings, head.features);
  for (size_t i = 0; i < parameters.size(); i += 2) {
    const std::string weight = prefix + parameters[i].name;
    const std::string bias = prefix + parameters[i + 1].name;
    if (i > 0) y = writer.Add("Relu", {y});
    if (dropout) y = writer.Dropout(y, static_cast<float>(head.settings.dropout.value_or(0)));
    y = IsPooled(head) ? writer.Add("Gemm", {y, weight, bias}, {Attribute::Int("transB", 1)})
                       : writer.Add("Add", {writer.Add("MatMul", {y, writer.Transpose(weight, {1, 0})}), bias});
    graph.initializers.push_back(onnx::EmptyInitializer(weight, parameters[i].dims));
    graph.initializers.push_back(onnx::EmptyInitializer(bias, parameters[i + 1].dims));
  }
  AllowNewInitializers(model);

  if (head.settings.type == HeadType::kSpan) {
    for (const int64_t column : {1, 0}) {
      writer.Add("Gather", {y, writer.Constant(Tensor::FromInts({}, {column}))}, {Attribute::Int("axis", 2)});
      AddOutput(graph, head, column == 0 ? kStartOutput : kEndOutput, {});
    }
    return;
  }
  // The classes go where the losses look for them by default.
  if (!IsPooled(head) && head.rank > 3) writer.Transpose(y, InversePermutation(ChannelsLastOrder(head.rank)));
  AddOutput(graph, head, kHeadOutput, head.settings.classes);
}

void AddEmbedding(onnx::Model& model, const EmbeddingLayout& embedding, const std::string& x) {
  onnx::Graph& graph = model.graph;
  onnx::NameSource names(graph);
  onnx::NodeWriter writer(graph.nodes, names, model.OpsetVersion().value_or(0), kEmbeddingOutput);
  const std::string pooled = Features(writer, graph, embedding.features, x);
  writer.Add(embedding.settings.normalize.value_or(true) ? "LpNormalization" : "Identity", {pooled});
  AddOutput(graph, embedding.features, kEmbeddingOutput, embedding.features.features);
}

}  // namespace ontrain::training
