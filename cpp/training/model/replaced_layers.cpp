#include "training/model/replaced_layers.h"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "lowering/traits.h"
#include "onnx/node_writer.h"
#include "training/description/survey.h"
#include "training/model/names.h"
#include "training/model/unmerge.h"

namespace ontrain::training {
namespace {

[[noreturn]] void FailToReplace(const std::string& module, const char* reason) {
  Fail(ErrorCode::kUnsupported, "The adapter's own \"", module, "\" cannot take the place of the model's, ", reason,
       ". Merge the adapter into its model in Python and export that.");
}

// Unlike Survey::StoredBehind it passes no reshape, which would change the axis that the vector is added along.
bool IsStoredVector(std::string name, int64_t size, const onnx::GraphIndex& index) {
  const onnx::Node* producer = index.Producer(name);
  if (producer != nullptr && IsOneOf(producer->op_type, "Cast Identity DequantizeLinear")) name = InputOf(*producer, 0);
  const StoredTensor* stored = index.Constant(name);
  return stored != nullptr && !stored->dims.empty() && stored->dims.back() == size &&
         ElementCount(stored->dims) == size;
}

// The Add that gives a product its bias, as the reader of that product. There may be none although the adapter has a
// bias, since exporters drop one that is zero.
std::optional<onnx::Reader> FindOldBias(const LinearNode& linear, const ReplacementSettings& settings,
                                        const onnx::GraphIndex& index) {
  if (lowering::HasBias(*linear.product)) {
    if (!settings.bias) FailToReplace(settings.module, "which has a bias");
    return {};
  }
  std::string value = linear.output;
  for (int step = 0; step < kLongestPath; ++step) {
    std::vector<onnx::Reader> readers = index.Readers(value);
    std::erase_if(readers, [](const onnx::Reader& reader) { return reader.node->op_type == "Shape"; });
    if (readers.size() != 1 || readers[0].node->outputs.empty()) break;
    const onnx::Node& node = *readers[0].node;
    if (node.op_type == "Add" && node.inputs.size() == 2 && settings.bias &&
        IsStoredVector(node.inputs[1 - readers[0].input], linear.outputs, index)) {
      return readers[0];
    }
    if (!IsOneOf(node.op_type, "Reshape Cast Identity")) break;
    value = node.outputs[0];
  }
  return {};
}

void RequireReplaceable(const LinearNode& linear, const std::string& module, const onnx::GraphIndex& index) {
  if (linear.alpha != 1 || linear.outer_factor != 1 || !linear.activation.empty()) {
    FailToReplace(module, "into which the exporter has folded a factor or an activation");
  }
  for (const onnx::Reader& reader : index.Readers(linear.output)) {
    if (reader.node->op_type == "QuantizeLinear") FailToReplace(module, "whose output is quantized to a fixed range");
  }
}

void AddProduct(onnx::NodeWriter& writer, const LinearNode& linear, const ReplacementSettings& settings,
                const std::string& prefix) {
  const bool casts = linear.type != StoredType::kFloat32;
  std::string x = casts ? writer.Cast(linear.input, StoredType::kFloat32) : linear.input;
  x = writer.Add("MatMul", {x, writer.Transpose(prefix + settings.weight_name(), {1, 0})});
  if (settings.bias) x = writer.Add("Add", {x, prefix + settings.bias_name()});
  if (casts) writer.Cast(x, linear.type);
  writer.Finish(linear.output);
}

}  // namespace

std::vector<ReplacedLayer> MatchReplacedLayers(const std::vector<LinearLayer>& layers,
                                               const std::vector<ReplacementSettings>& saved,
                                               const std::vector<LoraLayer>& lora) {
  std::vector<const ReplacementSettings*> by_layer(layers.size());
  for (const ReplacementSettings& settings : saved) {
    const std::optional<size_t> found = FindSavedModule(layers, settings.module);
    if (!found || by_layer[*found] != nullptr) {
      Fail(ErrorCode::kInvalidCheckpoint, "The adapter has its own \"", settings.module,
           "\" (modules_to_save), but this model has no linear layer of that name for it to replace.",
           Suggestions(settings.module, LoraTargets(layers)),
           " Export the model with the head that the adapter was trained on.");
    }
    by_layer[*found] = &settings;
  }
  std::vector<ReplacedLayer> matched;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (by_layer[i] == nullptr) continue;
    const LinearNode& base = layers[i].node;
    if (std::any_of(lora.begin(), lora.end(), [&](const LoraLayer& other) { return other.base.IsSameLayer(base); })) {
      Fail(ErrorCode::kInvalidArgument, "LoRA cannot adapt \"", layers[i].module,
           "\", which the adapter replaces whole.");
    }
    if (layers[i].columns.count != base.outputs)
      FailToReplace(layers[i].module, "which the exporter has joined with others");
    // As GPT-2's Conv1D does. A square one would otherwise be read transposed.
    if (base.weight == layers[i].module + ".weight" && !base.stored_transposed && !base.quantized) {
      FailToReplace(layers[i].module, "which keeps its matrix as [inputs, outputs]");
    }
    matched.push_back({{layers[i].module, by_layer[i]->bias}, base, by_layer[i]->module});
  }
  return matched;
}

void ReplaceLayers(onnx::Model& model, const std::vector<ReplacedLayer>& layers, const std::string& prefix) {
  if (layers.empty()) return;
  const std::vector<onnx::Graph*> graphs = AllGraphs(model.graph);
  std::unordered_map<const onnx::Node*, std::pair<LinearNode, const ReplacementSettings*>> products;
  // For each Add of an old bias, the input that stays.
  std::unordered_map<const onnx::Node*, size_t> additions;
  {
    const onnx::GraphIndex index(model.graph);
    for (const onnx::Graph* graph : graphs) {
      for (const onnx::Node& node : graph->nodes) {
        const std::optional<LinearNode> linear = AsLinear(node, index);
        for (const auto& [settings, base, saved_as] : layers) {
          if (!linear || !linear->IsSameLayer(base)) continue;
          RequireReplaceable(*linear, settings.module, index);
          products.emplace(&node, std::pair(*linear, &settings));
          if (const auto bias = FindOldBias(*linear, settings, index)) additions.emplace(bias->node, bias->input);
        }
      }
    }
  }

  onnx::NameSource names(model.graph);
  for (onnx::Graph* graph : graphs) {
    std::vector<onnx::Node> nodes;
    for (onnx::Node& node : graph->nodes) {
      if (const auto product = products.extract(&node)) {
        const auto& [linear, settings] = product.mapped();
        onnx::NodeWriter writer(nodes, names, model.OpsetVersion().value_or(0), settings->module);
        AddProduct(writer, linear, *settings, prefix);
        continue;
      }
      if (const auto addition = additions.extract(&node)) {
        node.op_type = "Identity";
        node.inputs = Names{node.inputs[addition.mapped()]};
      }
      nodes.push_back(std::move(node));
    }
    graph->nodes = std::move(nodes);
  }

  std::vector<StoredTensor>& initializers = model.graph.initializers;
  for (const auto& [settings, base, saved_as] : layers) {
    initializers.push_back(onnx::EmptyInitializer(prefix + settings.weight_name(), {base.outputs, base.inputs}));
    if (settings.bias) initializers.push_back(onnx::EmptyInitializer(prefix + settings.bias_name(), {base.outputs}));
  }
  AllowNewInitializers(model);
}

}  // namespace ontrain::training
