#include "training/model/edits.h"

#include <algorithm>
#include <cmath>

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

}  // namespace

AddedLayers Edits::Settings() const {
  AddedLayers added;
  if (head) added.head = head->settings;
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
  if (head) {
    parameters.push_back({kHeadWeight, "head", {head->settings.classes, head->features}, true});
    parameters.push_back({kHeadBias, "head", {head->settings.classes}, true});
  }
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
  if (head) {
    draw(kHeadWeight, {head->settings.classes, head->features}, head->features);
    draw(kHeadBias, {head->settings.classes}, head->features);
  }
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
  if (head) AddHead(model, *head, head_prefix);
}

bool IsSmallerHead(const std::string& name, const Shape& smaller, const Shape& shape) {
  return (name == kHeadWeight || name == kHeadBias) && !shape.empty() && smaller.size() == shape.size() &&
         smaller[0] < shape[0] && std::equal(smaller.begin() + 1, smaller.end(), shape.begin() + 1);
}

}  // namespace ontrain::training
