#include "training/model/edits.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/random.h"
#include "training/model/inputs.h"

namespace ontrain::training {
namespace {

// torch.nn.Linear's distribution, for a layer with so many inputs.
Tensor Uniform(uint64_t seed, const std::string& name, const Shape& shape, int64_t inputs) {
  Tensor tensor(DataType::kFloat32, shape);
  const uint64_t key = MixKey(seed, name);
  const float bound = 1 / std::sqrt(static_cast<float>(inputs));
  uint64_t counter = 0;
  for (float& value : tensor.values<float>()) value = ((2 * RandomUniform(key, counter++)) - 1) * bound;
  return tensor;
}

std::vector<ParameterInfo> HeadParameters(const std::optional<HeadLayout>& head) {
  return head ? ParametersOfHead(head->settings, head->features) : std::vector<ParameterInfo>();
}

// Gives other names to the graph's values that are called as these outputs will be.
onnx::Renames MakeRoomFor(onnx::Graph& graph, const Names& outputs) {
  onnx::NameSource names(graph);
  onnx::Renames renames;
  for (const std::string& name : outputs) {
    if (names.Has(name)) renames.emplace(name, names.Take("base_" + name));
  }
  std::erase_if(graph.outputs, [&](const onnx::ValueInfo& output) { return renames.contains(output.name); });
  Rename(graph, renames);
  return renames;
}

}  // namespace

AddedLayers Edits::Settings() const {
  AddedLayers added;
  added.is_multi_label = is_multi_label;
  if (head) added.head = head->settings;
  if (embedding) added.embedding = embedding->settings;
  for (const LoraLayer& layer : lora) added.lora.push_back(layer.settings);
  for (const ReplacedLayer& layer : replaced) added.replaced.push_back(layer.settings);
  return added;
}

std::vector<ParameterInfo> Edits::Parameters() const {
  std::vector<ParameterInfo> parameters;
  for (const LoraLayer& layer : lora) {
    parameters.push_back({layer.settings.a_name(), layer.settings.module, layer.a_shape(), true});
    parameters.push_back({layer.settings.b_name(), layer.settings.module, layer.b_shape(), true});
  }
  for (const auto& [settings, base, saved_as] : replaced) {
    parameters.push_back({settings.weight_name(), settings.module, {base.outputs, base.inputs}, true});
    if (settings.bias) parameters.push_back({settings.bias_name(), settings.module, {base.outputs}, true});
  }
  for (ParameterInfo& parameter : HeadParameters(head)) parameters.push_back(std::move(parameter));
  return parameters;
}

Feeds Edits::InitialValues(uint64_t seed) const {
  Feeds values;
  const auto draw = [&](const std::string& name, const Shape& shape, int64_t inputs) {
    values.push_back({name, Uniform(seed, name, shape, inputs)});
  };
  const auto zero = [&](const std::string& name, const Shape& shape) {
    values.push_back({name, Tensor::Zeros(DataType::kFloat32, shape)});
  };
  for (const LoraLayer& layer : lora) {
    draw(layer.settings.a_name(), layer.a_shape(), layer.base.inputs);
    zero(layer.settings.b_name(), layer.b_shape());
  }
  for (const auto& [settings, base, saved_as] : replaced) {
    zero(settings.weight_name(), {base.outputs, base.inputs});
    if (settings.bias) zero(settings.bias_name(), {base.outputs});
  }
  const std::vector<ParameterInfo> of_head = HeadParameters(head);
  for (size_t i = 0; i < of_head.size(); ++i) draw(of_head[i].name, of_head[i].dims, of_head[i - (i % 2)].dims[1]);
  return values;
}

Feeds Edits::ValuesIn(const Feeds& adapter) const {
  // For each parameter before the head's, the adapter's name for its module.
  Names saved_as;
  for (const LoraLayer& layer : lora) saved_as.insert(saved_as.end(), 2, layer.saved_as);
  for (const ReplacedLayer& layer : replaced)
    saved_as.insert(saved_as.end(), layer.settings.bias ? 2 : 1, layer.saved_as);
  const std::vector<ParameterInfo> parameters = Parameters();
  Feeds values;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const ParameterInfo& parameter = parameters[i];
    const std::string name =
        i < saved_as.size() ? saved_as[i] + parameter.name.substr(parameter.module.size()) : parameter.name;
    const Tensor* value = FindTensor(adapter, name);
    if (value == nullptr) continue;
    if (value->shape() != parameter.dims && !IsSmallerHead(name, value->shape(), parameter.dims)) {
      Fail(ErrorCode::kInvalidCheckpoint, "The adapter was made for another model: its \"", name, "\" has the shape ",
           value->shape(), ", where this one needs ", parameter.dims, ".");
    }
    values.push_back({parameter.name, *value});
  }
  return values;
}

void Edits::ApplyTo(onnx::Model& model, LoraForm form) const {
  ReplaceLayers(model, replaced, lora_prefix);
  AddLora(model, lora, form, lora_prefix);
  if (!head && !embedding) return;
  const onnx::Renames renames = MakeRoomFor(model.graph, Outputs());
  const auto source = [&](const std::string& from) { return renames.contains(from) ? renames.at(from) : from; };
  if (embedding) AddEmbedding(model, *embedding, source(embedding->settings.from));
  if (head) AddHead(model, *head, source(head->settings.from), head_prefix, form == LoraForm::kTraining);
}

bool IsSmallerHead(const std::string& name, const Shape& smaller, const Shape& shape) {
  return (name == kHeadWeight || name == kHeadBias) && !shape.empty() && smaller.size() == shape.size() &&
         smaller[0] < shape[0] && std::equal(smaller.begin() + 1, smaller.end(), shape.begin() + 1);
}

}  // namespace ontrain::training
