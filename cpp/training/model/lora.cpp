#include "training/model/lora.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "onnx/node_writer.h"
#include "training/model/names.h"
#include "training/model/unmerge.h"

namespace ontrain::training {
namespace {

using onnx::Attribute;
using Standing = LinearLayer::Standing;

bool EndsWithParts(const std::string& name, const std::string& ending) {
  return name.size() > ending.size() && name.ends_with(ending) && name[name.size() - ending.size() - 1] == '.';
}

// Adapters that are named after a file from onnxruntime-genai's model builder call "self_attn" "attn".
std::string WithoutSelf(std::string module) {
  constexpr std::string_view kSelf = "self_";
  if (const size_t at = module.find(".self_attn."); at != std::string::npos) module.erase(at + 1, kSelf.size());
  return module;
}

// Whether the last of the chosen layers adapts some of this one's outputs already.
bool Overlaps(const std::vector<LoraLayer>& chosen, const LinearLayer& layer) {
  return !chosen.empty() && chosen.back().base.weight == layer.node.weight &&
         chosen.back().columns.end() > layer.columns.start;
}

// Makes a FusedGemm a Gemm, and gives the attributes of its activation.
std::vector<Attribute> Unfuse(onnx::Node& node) {
  constexpr std::string_view kPrefix = "activation_";
  std::vector<Attribute> of_activation;
  for (const Attribute& attribute : std::exchange(node.attributes, {})) {
    if (attribute.name.starts_with(kPrefix)) {
      of_activation.push_back(Attribute::Float(attribute.name.substr(kPrefix.size()), attribute.f));
    } else if (attribute.name != "activation") {
      node.attributes.push_back(attribute);
    }
  }
  node.op_type = "Gemm";
  node.domain.clear();
  return of_activation;
}

// The rank of the input is unknown, so only the product's own operator can transpose it.
void TransposeInputLike(const onnx::Node& product, onnx::Node& node) {
  node.op_type = product.op_type;
  node.domain = product.domain;
  for (const Attribute& attribute : product.attributes) {
    if (IsOneOf(attribute.name, "transA transBatchA")) node.attributes.push_back(attribute);
  }
}

// Adds the branches of one matrix to one of its products.
struct BranchWriter {
  void Write(std::span<const LoraLayer> layers) {
    const std::string base = nodes.back().outputs[0] = names.Take(linear.output + "_base");
    std::vector<Attribute> of_activation;
    if (!linear.activation.empty()) of_activation = Unfuse(nodes.back());
    const onnx::Node product = nodes.back();
    onnx::NodeWriter writer(nodes, names, opset, layers[0].settings.module + "/lora");
    const auto part = [&](int64_t start, int64_t end) {
      if (end - start == linear.outputs) return std::string(base);
      const auto list = [&](int64_t value) { return writer.Constant(Tensor::FromInts({1}, {value})); };
      return writer.Add("Slice", {base, list(start), list(end), list(-1)});
    };
    Names parts;
    int64_t done = 0;
    for (const LoraLayer& layer : layers) {
      if (layer.columns.start > done) parts.push_back(part(done, layer.columns.start));
      done = layer.columns.end();
      parts.push_back(writer.Add("Add", {part(layer.columns.start, done), Branch(layer.settings, product)}));
    }
    if (done < linear.outputs) parts.push_back(part(done, linear.outputs));
    const std::string sum = parts.size() == 1 ? parts[0] : writer.Add("Concat", parts, {Attribute::Int("axis", -1)});
    if (!linear.activation.empty()) writer.Add(linear.activation, {sum}, std::move(of_activation));
    writer.Finish(linear.output);
  }

  std::string Branch(const LoraSettings& settings, const onnx::Node& product) {
    onnx::NodeWriter writer(nodes, names, opset, settings.module + "/lora");
    const bool casts = linear.type != StoredType::kFloat32;
    const bool fed = form == LoraForm::kInputs;
    const auto matrix = [&](const std::string& name) { return fed ? name : writer.Transpose(prefix + name, {1, 0}); };
    std::string x = casts ? writer.Cast(linear.input, StoredType::kFloat32) : linear.input;
    if (form == LoraForm::kTraining) x = writer.Dropout(x, static_cast<float>(settings.dropout));
    x = writer.Add("MatMul", {x, matrix(settings.a_name())});
    if (linear.input_transposed) TransposeInputLike(product, nodes.back());
    // Scaled where it is narrowest.
    const double scale = (fed ? 1 : settings.scale()) * linear.outer_factor;
    if (scale != 1) x = writer.Add("Mul", {x, writer.Float(static_cast<float>(scale))});
    x = writer.Add("MatMul", {x, matrix(settings.b_name())});
    return casts ? writer.Cast(x, linear.type) : x;
  }

  // The last of them completes `linear`.
  std::vector<onnx::Node>& nodes;
  onnx::NameSource& names;
  int64_t opset;
  const LinearNode& linear;
  LoraForm form;
  const std::string& prefix;
};

void AddEmptyInput(onnx::Graph& graph, const std::string& name, const Shape& shape) {
  graph.initializers.push_back(StoredTensor::From(name, Tensor(DataType::kFloat32, shape)));
  onnx::ValueInfo& input = graph.inputs.emplace_back();
  input.name = name;
  input.type = StoredType::kFloat32;
  std::vector<onnx::Dimension>& dims = input.dims.emplace();
  for (const int64_t size : shape) dims.push_back({size > 0 ? size : -1, size > 0 ? "" : "lora_r", ""});
}

}  // namespace

std::optional<size_t> FindSavedModule(const std::vector<LinearLayer>& layers, const std::string& saved) {
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].module == saved) return i;
  }
  const std::string wanted = WithoutSelf(saved);
  std::vector<size_t> near;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].standing == Standing::kAlias) continue;
    const std::string module = WithoutSelf(layers[i].module);
    if (module == wanted || EndsWithParts(module, wanted) || EndsWithParts(wanted, module)) near.push_back(i);
  }
  return near.size() == 1 ? std::optional(near[0]) : std::nullopt;
}

std::vector<LoraLayer> ChooseLoraLayers(const std::vector<LinearLayer>& layers, const LoraOptions& options,
                                        const NameSet& spared, const std::vector<LoraLayer>& earlier) {
  LoraSettings settings{"", options.rank, options.alpha.value_or(static_cast<double>(options.rank)), options.dropout};
  NameSet trained;
  for (const LoraLayer& layer : earlier) trained.insert(layer.settings.module);
  std::vector<bool> matched(options.targets.size());
  std::vector<LoraLayer> chosen;
  for (const LinearLayer& layer : layers) {
    const bool is_trained = trained.contains(layer.module);
    if (layer.standing != Standing::kTarget && !is_trained) continue;
    const bool is_spared = layer.is_output_projection || spared.contains(layer.node.weight);
    bool wanted = options.targets.empty() && (!is_spared || is_trained);
    for (size_t i = 0; i < matched.size(); ++i) {
      if (Matches(options.targets[i], {layer.module, layer.spelled, layer.node.weight})) wanted = matched[i] = true;
    }
    settings.module = layer.module;
    if (wanted && !Overlaps(chosen, layer)) chosen.push_back({settings, layer.node, layer.columns, layer.module});
  }
  for (size_t i = 0; i < matched.size(); ++i) {
    if (matched[i]) continue;
    const std::string& text = options.targets[i].text;
    Fail(ErrorCode::kInvalidArgument, "The LoRA target \"", text, "\" matches no linear layer.",
         Suggestions(text, LoraTargets(layers)), " inspect() lists them as loraTargets.");
  }
  if (chosen.empty()) {
    Fail(ErrorCode::kInvalidArgument, "LoRA has nothing to adapt: the model has no linear layer",
         LoraTargets(layers).empty()
             ? "."
             : " but its output projection or fixed matrices. Name one in lora.targets, or use `trainable`.");
  }
  return chosen;
}

std::vector<LoraLayer> MatchLoraLayers(const std::vector<LinearLayer>& layers, const std::vector<LoraSettings>& saved) {
  std::vector<std::vector<const LoraSettings*>> by_layer(layers.size());
  for (const LoraSettings& settings : saved) {
    const std::optional<size_t> found = FindSavedModule(layers, settings.module);
    if (!found) {
      Fail(ErrorCode::kInvalidCheckpoint, "The LoRA weights for \"", settings.module,
           "\" were made for another model: this one has no linear layer of that name.",
           Suggestions(settings.module, LoraTargets(layers)));
    }
    by_layer[*found].push_back(&settings);
  }
  std::vector<LoraLayer> matched;
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const LoraSettings* settings : by_layer[i]) {
      if (Overlaps(matched, layers[i])) {
        Fail(ErrorCode::kInvalidCheckpoint, "The LoRA weights were made for another model: \"", matched.back().saved_as,
             "\" and \"", settings->module, "\" are one layer here.");
      }
      matched.push_back({*settings, layers[i].node, layers[i].columns, settings->module});
      matched.back().settings.module = layers[i].module;
    }
  }
  return matched;
}

std::vector<std::span<const LoraLayer>> ByMatrix(const std::vector<LoraLayer>& layers) {
  std::vector<std::span<const LoraLayer>> runs;
  for (auto first = layers.begin(); first != layers.end();) {
    const auto end = std::find_if(first, layers.end(),
                                  [&](const LoraLayer& layer) { return layer.base.weight != first->base.weight; });
    runs.emplace_back(first, end);
    first = end;
  }
  return runs;
}

void AddLora(onnx::Model& model, const std::vector<LoraLayer>& layers, LoraForm form, const std::string& prefix) {
  if (layers.empty()) return;
  std::unordered_map<std::string_view, std::span<const LoraLayer>> by_weight;
  for (const std::span<const LoraLayer> run : ByMatrix(layers)) by_weight.emplace(run[0].base.weight, run);
  const std::vector<onnx::Graph*> graphs = AllGraphs(model.graph);
  std::unordered_map<const onnx::Node*, LinearNode> adapted;
  {
    const onnx::GraphIndex index(model.graph);
    for (const onnx::Graph* graph : graphs) {
      for (const onnx::Node& node : graph->nodes) {
        const std::optional<LinearNode> linear = AsAnyLinear(node, index);
        const auto layer = linear ? by_weight.find(linear->weight) : by_weight.end();
        if (layer != by_weight.end() && linear->IsSameLayer(layer->second[0].base)) adapted.emplace(&node, *linear);
      }
    }
  }

  onnx::NameSource names(model.graph);
  for (onnx::Graph* graph : graphs) {
    std::vector<onnx::Node> nodes;
    for (onnx::Node& node : graph->nodes) {
      auto found = adapted.extract(&node);
      nodes.push_back(std::move(node));
      if (!found) continue;
      const LinearNode& linear = found.mapped();
      BranchWriter{nodes, names, model.OpsetVersion().value_or(0), linear, form, prefix}.Write(
          by_weight.at(linear.weight));
    }
    graph->nodes = std::move(nodes);
  }

  for (const LoraLayer& layer : layers) {
    if (form == LoraForm::kInputs) {
      AddEmptyInput(model.graph, layer.settings.a_name(), {layer.base.inputs, 0});
      AddEmptyInput(model.graph, layer.settings.b_name(), {0, layer.columns.count});
    } else {
      model.graph.initializers.push_back(onnx::EmptyInitializer(prefix + layer.settings.a_name(), layer.a_shape()));
      model.graph.initializers.push_back(onnx::EmptyInitializer(prefix + layer.settings.b_name(), layer.b_shape()));
    }
  }
  AllowNewInitializers(model);
}

}  // namespace ontrain::training
