#include "training/model/peft_names.h"

#include <algorithm>

#include "lowering/traits.h"
#include "training/own_properties.h"

namespace ontrain::training {
namespace {

constexpr std::string_view kByLastPart = "lora.by_last_part";
constexpr std::string_view kStranger = "lora.stranger";
constexpr std::string_view kHeadModule = "lora.head_module";

std::string LastPart(const std::string& module) { return module.substr(module.rfind('.') + 1); }

bool IsChosenByLastPart(const NameSet& chosen, const std::vector<LinearLayer>& layers) {
  NameSet parts;
  for (const std::string& module : chosen) parts.insert(LastPart(module));
  // Numbers, as in a Sequential, also name modules that are not linear layers.
  const auto is_number = [](const std::string& part) {
    return part.find_first_not_of("0123456789") == std::string::npos;
  };
  const auto is_chosen_too = [&](const LinearLayer& layer) {
    return layer.standing != LinearLayer::Standing::kAlias && parts.contains(LastPart(layer.module)) &&
           !chosen.contains(layer.module);
  };
  return std::none_of(parts.begin(), parts.end(), is_number) &&
         std::none_of(layers.begin(), layers.end(), is_chosen_too);
}

bool IsBiased(const LinearNode& linear, const onnx::GraphIndex& index) {
  const std::vector<onnx::Reader>& readers = index.Readers(linear.output);
  return lowering::HasBias(*index.Producer(linear.output)) ||
         (readers.size() == 1 && readers[0].node->op_type == "Add");
}

// The old classifier, if the head computes just what that would with the head's weights.
std::string ReplacedModule(const HeadLayout& head, const std::vector<LinearLayer>& layers, const onnx::Graph& graph) {
  if (head.settings.hidden || head.settings.type != HeadType::kClasses) return "";
  if (head.rank != 2 && (head.rank != 3 || head.settings.pool != Pooling::kNone)) return "";
  for (const LinearLayer& layer : layers) {
    const LinearNode& linear = layer.node;
    if (!layer.is_output_projection || !layer.is_source_path || linear.input != head.settings.from) continue;
    // PEFT would also take DistilBERT's "pre_classifier" for "classifier".
    const auto is_confused = [&](const LinearLayer& other) {
      return other.node.weight != linear.weight && other.module.ends_with(layer.module);
    };
    const bool is_plain = linear.alpha == 1 && linear.outer_factor == 1 && !linear.input_transposed;
    if (is_plain && IsBiased(linear, onnx::GraphIndex(graph)) &&
        std::none_of(layers.begin(), layers.end(), is_confused))
      return layer.module;
  }
  return "";
}

// For a file that does not tell: a name that ONNX Runtime's optimiser or model builder made up.
std::string GuessStranger(const AddedLayers& layers) {
  for (const LoraSettings& layer : layers.lora) {
    const auto has = [&](const char* text) { return layer.module.find(text) != std::string::npos; };
    if (has("MatMul") || has("Gemm") || (layer.module.starts_with("model.layers.") && has(".attn."))) {
      return layer.module;
    }
  }
  return "";
}

}  // namespace

PeftNames PeftNames::Find(const Edits& edits, const onnx::Graph& graph) {
  const std::vector<LinearLayer> layers = FindLinearLayers(graph);
  NameSet chosen;
  for (const LoraLayer& layer : edits.lora) chosen.insert(layer.settings.module);
  PeftNames names{IsChosenByLastPart(chosen, layers)};
  for (const LinearLayer& layer : layers) {
    if (names.stranger.empty() && !layer.is_source_path && chosen.contains(layer.module)) names.stranger = layer.module;
  }
  if (edits.head) names.head = ReplacedModule(*edits.head, layers, graph);
  if (chosen.contains(names.head)) names.head.clear();
  return names;
}

PeftNames PeftNames::ReadFrom(const Properties& properties, const AddedLayers& layers) {
  return {OwnInteger(properties, kByLastPart) == 1, OwnText(properties, kStranger).value_or(GuessStranger(layers)),
          OwnText(properties, kHeadModule).value_or("")};
}

void PeftNames::WriteTo(Properties& properties) const {
  if (by_last_part) SetOwn(properties, kByLastPart, int64_t{1});
  SetOwn(properties, kStranger, stranger);
  if (!head.empty()) SetOwn(properties, kHeadModule, head);
}

}  // namespace ontrain::training
