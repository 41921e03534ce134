#include "training/model/merge_lora.h"

#include <utility>

#include "backend/host.h"
#include "backend/job.h"
#include "base/error.h"
#include "compiler/plan_builder.h"
#include "graph/ops.h"
#include "lowering/traits.h"
#include "training/model/inputs.h"
#include "training/model/unmerge.h"

namespace ontrain::training {
namespace {

// The matrix that the layers share: [outputs, inputs] if `transposed`, else [inputs, outputs].
Tensor Merged(std::span<const LoraLayer> layers, const Tensor& stored, const Feeds& tensors, bool transposed) {
  backend::Backend& host = *backend::HostBackend();
  PlanBuilder builder(backend::EvaluateOnHost);
  std::vector<backend::Handle> slots;
  const auto argument = [&](const std::string& name, const Tensor& operand) {
    slots.push_back(host.Adopt(operand));
    return builder.Argument(name, DataType::kFloat32, operand.shape());
  };
  const auto turned = [](Value x, bool turn) { return turn ? SwapAxes(x, 0, 1) : x; };
  const LinearNode& base = layers[0].base;
  Value sum = turned(argument(base.weight, stored), transposed != base.stored_transposed);
  for (const auto& [settings, node, columns, saved_as] : layers) {
    const Value a = argument(saved_as, *FindTensor(tensors, settings.a_name())) * (settings.scale() / base.alpha);
    const Value b = PadWithZeros(argument(saved_as, *FindTensor(tensors, settings.b_name())), {columns.start, 0},
                                 {base.outputs - columns.end(), 0});
    sum = (transposed ? MatMul(b, a) : MatMul(turned(a, true), turned(b, true))) + sum;
  }
  builder.Output("merged", sum);
  backend::Job job;
  job.Run({host.Prepare(builder.Compile({})), slots, host.NewArena()});
  const size_t merged = job.DownloadOutput("merged");
  return host.Submit(std::move(job))->Wait().Take(merged);
}

}  // namespace

void MergeLora(onnx::Model& model, const std::vector<LoraLayer>& layers, const Feeds& tensors) {
  if (layers.empty()) return;
  for (const LoraLayer& layer : layers) {
    if (!layer.base.quantized) continue;
    Fail(ErrorCode::kUnsupported, "LoRA cannot be merged into \"", layer.settings.module,
         "\", whose weights are quantized. Export with { lora: \"keep\" }, or with \"inputs\".");
  }
  std::unordered_map<std::string, Tensor> in_place;
  // A matrix that is tied to an embedding, or read in another way, stays as it is for those readers.
  std::unordered_map<const onnx::Node*, std::string> rewired;
  std::vector<StoredTensor> untied;
  const onnx::GraphIndex index(model.graph);
  onnx::NameSource names(model.graph);
  for (const std::span<const LoraLayer> run : ByMatrix(layers)) {
    const LoraLayer& layer = run[0];
    const Tensor stored = index.Constant(layer.base.weight)->Values();
    const std::vector<onnx::Reader> consumers = lowering::ConsumersOf(layer.base.weight, index);
    std::vector<LinearNode> products;
    for (const onnx::Reader& reader : consumers) {
      const std::optional<LinearNode> linear = AsAnyLinear(*reader.node, index);
      if (linear && linear->IsSameLayer(layer.base)) products.push_back(*linear);
    }
    if (products.size() == consumers.size()) {
      in_place.emplace(layer.base.weight, Merged(run, stored, tensors, layer.base.stored_transposed));
      continue;
    }
    for (const LinearNode& product : products) {
      untied.push_back(StoredTensor::From(names.Take(layer.settings.module + ".weight"),
                                          Merged(run, stored, tensors, product.node_transposes)));
      untied.back().type = product.type;
      rewired.emplace(product.product, untied.back().name);
    }
  }

  for (onnx::Graph* graph : AllGraphs(model.graph)) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graph)) {
      if (const auto found = in_place.find(constant.name); found != in_place.end())
        constant.tensor.data = found->second;
    }
    for (onnx::Node& node : graph->nodes) {
      if (const auto found = rewired.find(&node); found != rewired.end()) node.inputs[1] = found->second;
    }
  }
  for (StoredTensor& tensor : untied) model.graph.initializers.push_back(std::move(tensor));
  if (!untied.empty()) AllowNewInitializers(model);
}

}  // namespace ontrain::training
