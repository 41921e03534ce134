#include "training/export.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "training/lora_adapter.h"
#include "training/model/merge_lora.h"

namespace ontrain::training {
namespace {

void PlaceWeights(onnx::Model& exported, const TrainingState& state) {
  for (onnx::Graph* graph : AllGraphs(exported.graph)) {
    for (const NamedConstant& constant : ConstantsOf(*graph)) {
      const auto found = state.tensors.find(constant.name);
      if (!constant.tensor.data.has_data() && found != state.tensors.end()) constant.tensor.data = found->second.value;
    }
  }
}

// A file that was exported in training mode would drop and normalise otherwise than predict does.
void SwitchToInference(onnx::Model& exported) {
  const GraphIndex index(exported.graph);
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

Names UsualOutputs(const TrainableModel& model) {
  const Names given = model.DefaultOutputs(false, false);
  Names outputs = NamesOf(model.edited(false).graph.outputs);
  std::erase_if(outputs, [&](const std::string& name) { return !IsPresent(name) && !Contains(given, name); });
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

Feeds AddedTensors(const TrainableModel& model) {
  Feeds tensors;
  for (const ParameterInfo& parameter : model.edits().Parameters()) {
    tensors.push_back({parameter.name, model.state().tensors.at(parameter.name).value});
  }
  return tensors;
}

// Numbers, as in a Sequential, also name modules that are not linear layers.
bool IsChosenByLastPart(const TrainableModel& model) {
  const auto last_part = [](const std::string& module) { return module.substr(module.rfind('.') + 1); };
  NameSet parts;
  for (const LoraLayer& layer : model.edits().lora) parts.insert(last_part(layer.settings.module));
  const std::vector<LinearLayer> layers = FindLinearLayers(model.file().graph);
  const auto chosen = [&](const LinearLayer& layer) { return parts.contains(last_part(layer.module)); };
  const auto numbered = [](const std::string& part) {
    return part.find_first_not_of("0123456789") == std::string::npos;
  };
  return std::count_if(layers.begin(), layers.end(), chosen) == std::ssize(model.edits().lora) &&
         std::none_of(parts.begin(), parts.end(), numbered);
}

}  // namespace

onnx::Model ExportModel(const TrainableModel& model, const ExportOptions& options) {
  onnx::Model exported = model.file();
  PlaceWeights(exported, model.state());
  Edits edits = model.edits();
  if (options.lora == LoraExport::kMerge) MergeLora(exported, std::exchange(edits.lora, {}), AddedTensors(model));
  edits.ApplyTo(exported, options.lora == LoraExport::kInputs ? LoraForm::kInputs : LoraForm::kInference);
  PlaceWeights(exported, model.state());
  const Names outputs = options.outputs.value_or(UsualOutputs(model));
  const bool cut = outputs != NamesOf(exported.graph.outputs);
  if (cut) KeepOutputs(exported.graph, outputs);
  SwitchToInference(exported);
  if (cut || !model.edits().empty()) Prune(exported.graph);
  return exported;
}

std::shared_ptr<LoraAdapter> ExportAdapter(const TrainableModel& model) {
  if (model.edits().empty()) {
    Fail(ErrorCode::kInvalidArgument,
         "The session has no adapter to export. Create it with `lora`, or export the model.");
  }
  Feeds tensors = AddedTensors(model);
  for (NamedTensor& named : tensors) named.tensor = named.tensor.Clone();
  return std::make_shared<LoraAdapter>(model.edits().Settings(), std::move(tensors), IsChosenByLastPart(model));
}

Names InferenceInputs(const TrainableModel& model) {
  const NameSet unneeded = InputsLeftBehind(model.edited(false).graph, UsualOutputs(model));
  Names names;
  for (const ModelInputs::Input& input : model.inputs(false).all()) {
    if (!unneeded.contains(input.name)) names.push_back(input.name);
  }
  return names;
}

}  // namespace ontrain::training
