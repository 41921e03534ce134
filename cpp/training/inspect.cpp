#include "training/inspect.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "lowering/analysis.h"
#include "onnx/inline_functions.h"
#include "onnx/ml_operators.h"
#include "training/description/formulas.h"
#include "training/front_ends/choose_trainable.h"
#include "training/model/inputs.h"
#include "training/model/linear_layers.h"
#include "training/model/merged_decoder.h"
#include "training/model/unmerge.h"

namespace ontrain {
namespace training {
namespace {

// Several layers that read one fresh bias or scale were hardly meant to share it.
Names MergedWeights(const std::vector<FileTensor>& weights, const onnx::GraphIndex& index) {
  Names merged;
  for (const FileTensor& weight : weights) {
    if (weight.role != TensorRole::kWeight || index.Readers(weight.name).size() < 2 || !IsUniform(weight.data))
      continue;
    const std::vector<onnx::Reader>& readers = index.Readers(weight.name);
    const auto elsewhere = [&](const onnx::Reader& reader) { return reader.position != readers[0].position; };
    if (std::any_of(readers.begin(), readers.end(), elsewhere)) merged.push_back(weight.name);
  }
  return merged;
}

bool IsCopyOfTable(const Tensor& table, const LinearNode& linear, const Tensor& matrix) {
  constexpr int64_t kSamples = 256;
  if (!table.has_data() || !matrix.has_data() || table.shape() != Shape{linear.outputs, linear.inputs}) return false;
  for (int64_t i = 0; i < table.size(); i += 1 + (table.size() / kSamples)) {
    const int64_t j = linear.stored_transposed ? i : ((i % linear.inputs) * linear.outputs) + (i / linear.inputs);
    if (table.FloatAt(i) != matrix.FloatAt(j)) return false;
  }
  return true;
}

void WarnOfUntied(const std::vector<FileTensor>& weights, const LinearNode& projection, const onnx::GraphIndex& index,
                  std::vector<std::string>& warnings) {
  for (const FileTensor& table : weights) {
    const std::vector<onnx::Reader>& readers = index.Readers(table.name);
    const auto gathers = [](const onnx::Reader& reader) { return reader.node->op_type == "Gather"; };
    if (table.role != TensorRole::kWeight || table.name == projection.weight ||
        std::none_of(readers.begin(), readers.end(), gathers) ||
        !IsCopyOfTable(table.data, projection, index.Constant(projection.weight)->data)) {
      continue;
    }
    warnings.push_back(Text("The exporter untied the embedding \"", table.name, "\" from the output projection \"",
                            projection.weight, "\": the two copies train separately."));
  }
}

ModelReport Report(onnx::Model& model, const lowering::Registry& registry) {
  onnx::RewriteMlOperators(model);
  ModelReport report;
  for (lowering::Blocker& blocker : lowering::FindBlockers(model, registry)) {
    report.unsupported.push_back({std::move(blocker.op), std::move(blocker.node), std::move(blocker.reason)});
  }
  report.inputs = FedInputs(model.graph);
  report.outputs = model.graph.outputs;
  const Names split = Unmerge(model);
  if (HasMatricesInFunctions(model)) InlineFunctions(model);
  OpenMergedDecoder(model.graph);
  std::vector<FileTensor> weights = DescribeTensors(model, Survey(model), registry);
  for (FileTensor& weight : weights) {
    weight.trainable = weight.role == TensorRole::kWeight;
    if (weight.trainable || weight.role == TensorRole::kStatistic) report.parameters.push_back(weight.AsParameter());
    report.tensors.push_back(weight);
  }
  report.warnings = WarningsOfFrozen(model, weights);

  const onnx::GraphIndex index(model.graph);
  if (!split.empty()) {
    report.warnings.push_back(Text("The exporter merged equal tensors through Identity nodes: ", Quoted(split),
                                   ". Each is a parameter of its own again."));
  }
  if (const Names merged = MergedWeights(weights, index); !merged.empty()) {
    report.warnings.push_back(
        Text("Several layers read ", Quoted(merged),
             ", so they will train as one. The exporter "
             "has probably merged equal, fresh biases or scales: randomise them before exporting."));
  }
  for (const LinearLayer& layer : FindLinearLayers(model.graph)) {
    if (layer.standing != LinearLayer::Standing::kTarget) continue;
    report.lora_targets.push_back(layer.module);
    if (layer.is_output_projection && !layer.node.quantized) WarnOfUntied(weights, layer.node, index, report.warnings);
  }
  return report;
}

}  // namespace
}  // namespace training

ModelReport Inspect(onnx::Model model, const lowering::Registry& registry) { return training::Report(model, registry); }

}  // namespace ontrain
