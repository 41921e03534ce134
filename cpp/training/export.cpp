#include "training/export.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "training/description/tensor_roles.h"
#include "training/lora_adapter.h"
#include "training/model/merge_lora.h"
#include "training/model/quantize.h"

namespace ontrain::training {
namespace {

// A file that was exported in training mode would drop and normalise otherwise than predict does.
void SwitchToInference(onnx::Model& exported) {
  const onnx::GraphIndex index(exported.graph);
  const Names outputs = NamesOf(exported.graph.outputs);
  const auto is_unread = [&](const std::string& name) {
    return index.Readers(name).empty() && !Contains(outputs, name);
  };
  std::vector<onnx::Node*> dropouts;
  std::vector<onnx::Node*> norms;
  for (onnx::Graph* graph : AllGraphs(exported.graph)) {
    for (onnx::Node& node : graph->nodes) {
      if (node.op_type == "Dropout" && index.Constant(InputOf(node, 2)) != nullptr) dropouts.push_back(&node);
      if (node.op_type == "BatchNormalization" && !node.outputs.empty() &&
          std::all_of(node.outputs.begin() + 1, node.outputs.end(), is_unread)) {
        norms.push_back(&node);
      }
    }
  }
  for (onnx::Node* node : dropouts) node->inputs.resize(node->inputs[1].empty() ? 1 : 2);
  for (onnx::Node* node : norms) {
    node->outputs.resize(1);
    for (onnx::Attribute& attribute : node->attributes) {
      if (attribute.name == "training_mode") attribute.i = 0;
    }
  }
}

// The predictions, and a decoder's cache.
Names ExportedOutputs(const ModelForm& form) {
  Names outputs = NamesOf(form.model->graph.outputs);
  std::erase_if(outputs, [&](const std::string& name) {
    return !Contains(form.inputs.cache_outputs(), name) && !Contains(form.predictions, name);
  });
  return outputs;
}

// Inputs that only other outputs needed, such as the labels of a loss.
NameSet InputsLeftBehind(const onnx::Graph& graph, const Names& outputs) {
  const NameSet before = NeededNames(graph, NamesOf(graph.outputs));
  const NameSet after = NeededNames(graph, outputs);
  NameSet inputs;
  for (const onnx::ValueInfo& input : graph.inputs) {
    if (before.contains(input.name) && !after.contains(input.name)) inputs.insert(input.name);
  }
  return inputs;
}

void KeepOutputs(onnx::Graph& graph, const Names& names) {
  if (names.empty()) Fail(ErrorCode::kInvalidArgument, "An exported model needs at least one output.");
  std::vector<onnx::ValueInfo> outputs;
  for (const std::string& name : names) {
    RequireValue(graph, name, "The list of outputs");
    if (Contains(NamesOf(outputs), name))
      Fail(ErrorCode::kInvalidArgument, "The output \"", name, "\" is named twice.");
    onnx::ValueInfo& output = outputs.emplace_back();
    output.name = name;
    for (const auto* values : {&graph.value_info, &graph.inputs, &graph.outputs}) {
      const auto found =
          std::find_if(values->begin(), values->end(), [&](const auto& value) { return value.name == name; });
      if (found != values->end()) output = *found;
    }
  }
  const NameSet unneeded = InputsLeftBehind(graph, names);
  std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) { return unneeded.contains(input.name); });
  graph.outputs = std::move(outputs);
}

Feeds AddedTensors(const Edits& edits, const Weights<Tensor>& weights) {
  Feeds tensors;
  for (const ParameterInfo& parameter : edits.Parameters()) {
    tensors.push_back({parameter.name, weights.tensors.at(parameter.name).value});
  }
  return tensors;
}

// Added layers are small and hold what was learned, and a constant, such as a table of angles, needs its precision.
NameSet NotToQuantize(const TrainingSpec& spec) {
  NameSet names;
  for (const ParameterInfo& parameter : spec.edits.Parameters()) names.insert(parameter.name);
  for (const TensorInfo& tensor : spec.description.tensors) {
    if (tensor.role == TensorRole::kQuantized) {
      Fail(ErrorCode::kUnsupported, "The model is quantized already, as \"", tensor.name,
           "\" shows. Export it without `quantize`.");
    }
    if (tensor.role == TensorRole::kConstant && !tensor.trainable) names.insert(tensor.name);
  }
  return names;
}

}  // namespace

void PlaceWeights(onnx::Model& exported, const Weights<Tensor>& weights) {
  for (onnx::Graph* graph : AllGraphs(exported.graph)) {
    for (const onnx::NamedConstant& constant : ConstantsOf(*graph)) {
      const auto found = weights.tensors.find(constant.name);
      if (!constant.tensor.data.has_data() && found != weights.tensors.end())
        constant.tensor.data = found->second.value;
    }
  }
}

onnx::Model ExportModel(const TrainingSpec& spec, Weights<Tensor> weights, const ExportOptions& options) {
  for (auto& [name, tensor] : weights.tensors) {
    if (tensor.average.has_data() && !options.current_weights) tensor.value = tensor.average;
  }
  if (options.half == ModelHalf::kEncoder && options.outputs) {
    Fail(ErrorCode::kInvalidArgument, "The encoder's half has one output, so it takes no names of outputs.");
  }
  const bool quantizes = options.quantize != QuantizedExport::kNone;
  const NameSet kept = quantizes ? NotToQuantize(spec) : NameSet();
  onnx::Model exported = *spec.file;
  PlaceWeights(exported, weights);
  Edits edits = spec.edits;
  if (options.lora == LoraExport::kMerge)
    MergeLora(exported, std::exchange(edits.lora, {}), AddedTensors(spec.edits, weights));
  edits.ApplyTo(exported, options.lora == LoraExport::kInputs ? LoraForm::kInputs : LoraForm::kInference);
  PlaceWeights(exported, weights);
  const Names outputs = options.outputs.value_or(spec.default_outputs.value_or(ExportedOutputs(spec.inference)));
  const bool cut = outputs != NamesOf(exported.graph.outputs);
  if (cut) KeepOutputs(exported.graph, outputs);
  SwitchToInference(exported);
  if (cut || !spec.edits.empty()) Prune(exported.graph);
  if (options.half) KeepHalf(exported, *options.half);
  if (quantizes) Quantize(exported, options.quantize == QuantizedExport::kQ4 ? 4 : 8, kept);
  RecordRoles(spec.description.tensors, exported);
  // A file that has lost its classifier has no classes.
  const auto output = std::ranges::find(exported.graph.outputs, MainOutput(exported.graph), &onnx::ValueInfo::name);
  Classes classes{spec.description.classes, spec.classifier.is_multi_label};
  if (classes.names.empty() && NamesAllClasses(options.class_names, *output)) classes.names = options.class_names;
  RecordClasses(output->name == spec.classifier.output ? classes : Classes(), exported);
  return exported;
}

backend::Pending<std::shared_ptr<LoraAdapter>> ExportAdapter(const TrainingSpec& spec, const TrainingState& state) {
  if (!spec.edits.has_weights()) {
    Fail(ErrorCode::kInvalidArgument,
         "The session has no adapter to export. Create it with `lora`, or export the model.");
  }
  Names names;
  for (ParameterInfo& parameter : spec.edits.Parameters()) names.push_back(std::move(parameter.name));
  return state.DownloadWeights(std::move(names), /*averaged=*/true).Then([&spec](Feeds tensors) {
    for (NamedTensor& named : tensors) named.tensor = Owned(std::move(named.tensor));
    return std::make_shared<LoraAdapter>(spec.edits.Settings(), std::move(tensors),
                                         PeftNames::Find(spec.edits, spec.file->graph));
  });
}

NameSet InputsOfOwnLosses(const ModelForm& form) {
  return form.own_losses.empty() ? NameSet() : InputsLeftBehind(form.model->graph, ExportedOutputs(form));
}

}  // namespace ontrain::training
