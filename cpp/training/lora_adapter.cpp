#include "training/lora_adapter.h"

#include <cmath>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "formats/file.h"
#include "training/model/head.h"
#include "training/model/inputs.h"

namespace ontrain {
namespace {

using training::LoraSettings;

constexpr std::string_view kSuffixOfA = ".lora_A.weight";

Tensor Transposed(const Tensor& matrix, double scale) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Tensor result(DataType::kFloat32, {columns, rows});
  for (int64_t i = 0; i < matrix.size(); ++i) {
    result.data<float>()[((i % columns) * rows) + (i / columns)] = matrix.data<float>()[i] * static_cast<float>(scale);
  }
  return result;
}

void RequireFloats(const std::string& name, const Tensor& tensor, int rank) {
  if (tensor.type() != DataType::kFloat32 || tensor.rank() != rank || !tensor.has_data() || tensor.size() == 0) {
    Fail(ErrorCode::kInvalidCheckpoint, "The adapter's \"", name, "\" is ", NameOf(tensor.type()), " ", tensor.shape(),
         ", not the float ", rank == 1 ? "vector" : "matrix", " of a linear layer.");
  }
}

// An adapter does not know the model, and so not how many features its head reads.
std::vector<ParameterInfo> HeadParameters(const training::AddedLayers& layers) {
  return layers.head ? training::ParametersOfHead(*layers.head, 0) : std::vector<ParameterInfo>();
}

bool IsPowerOfTwo(double value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5;
}

}  // namespace

LoraAdapter::LoraAdapter(training::AddedLayers layers, std::vector<NamedTensor> tensors, training::PeftNames peft_names)
    : layers_(std::move(layers)), tensors_(std::move(tensors)), peft_names_(std::move(peft_names)) {
  std::map<std::string_view, const Tensor*> unclaimed;
  for (const auto& [name, tensor] : tensors_) unclaimed.emplace(name, &tensor);
  const auto claim = [&](const std::string& name, int rank, int axis, std::optional<int64_t> size) {
    const auto found = unclaimed.extract(name);
    if (!found) Fail(ErrorCode::kInvalidCheckpoint, "The adapter lacks the tensor \"", name, "\".");
    RequireFloats(name, *found.mapped(), rank);
    if (size && found.mapped()->shape()[axis] != *size) {
      Fail(ErrorCode::kInvalidCheckpoint, "The adapter's \"", name, "\" has the shape ", found.mapped()->shape(),
           ", but its settings need ", *size, " on axis ", axis, ".");
    }
  };
  for (const LoraSettings& layer : layers_.lora) {
    layer.Check(ErrorCode::kInvalidCheckpoint);
    claim(layer.a_name(), 2, 0, layer.rank);
    claim(layer.b_name(), 2, 1, layer.rank);
  }
  for (const training::ReplacementSettings& layer : layers_.replaced) {
    claim(layer.weight_name(), 2, 0, std::nullopt);
    if (layer.bias) claim(layer.bias_name(), 1, 0, training::FindTensor(tensors_, layer.weight_name())->shape()[0]);
  }
  for (const ParameterInfo& parameter : HeadParameters(layers_)) {
    claim(parameter.name, static_cast<int>(parameter.dims.size()), 0, parameter.dims[0]);
  }
  if (!unclaimed.empty()) {
    Fail(ErrorCode::kInvalidCheckpoint, "The adapter's \"", unclaimed.begin()->first,
         "\" is not one of a pair of lora_A.weight and lora_B.weight.");
  }
  if (tensors_.empty()) Fail(ErrorCode::kInvalidCheckpoint, "The adapter has no tensors.");
}

std::shared_ptr<LoraAdapter> LoraAdapter::Create(const AdapterFile& file) {
  training::AddedLayers layers = training::AddedLayers::ReadFrom(file.properties);
  std::map<std::string, double> scales_of_b;
  for (const LoraSettings& layer : layers.lora) scales_of_b.emplace(layer.b_name(), layer.scale());
  std::map<std::string, Tensor> by_name;
  for (const StoredTensor& stored : file.extra_tensors) by_name.emplace(stored.name, stored.Values());
  for (const StoredTensor& stored : file.parameters) {
    const std::string& name = stored.name;
    if (name.find(".quant.") != std::string::npos) {
      Fail(ErrorCode::kUnsupported, "The adapter's \"", name, "\" is quantized. Convert the adapter as float32.");
    }
    RequireFloats(name, stored.data, 2);
    const auto scale = scales_of_b.find(name);
    by_name.emplace(name, Transposed(stored.data, scale != scales_of_b.end() ? 1 / scale->second : 1));
    if (scales_of_b.empty() && name.ends_with(kSuffixOfA)) {
      const int64_t rank = stored.dims[1];
      layers.lora.push_back({name.substr(0, name.size() - kSuffixOfA.size()), rank, static_cast<double>(rank), 0});
    }
  }
  std::vector<NamedTensor> tensors;
  for (auto& [name, tensor] : by_name) tensors.push_back({name, std::move(tensor)});
  training::PeftNames names = training::PeftNames::ReadFrom(file.properties, layers);
  return std::make_shared<LoraAdapter>(std::move(layers), std::move(tensors), std::move(names));
}

std::shared_ptr<LoraAdapter> LoraAdapter::CreateLoraAdapter(const std::string& path) {
  return Create(ReadAdapterFile(path));
}

std::shared_ptr<LoraAdapter> LoraAdapter::CreateLoraAdapterFromArray(ByteSpan bytes) {
  return Create(ReadAdapter(bytes));
}

Encoder LoraAdapter::Encode() const {
  AdapterFile file;
  layers_.WriteTo(file.properties);
  peft_names_.WriteTo(file.properties);
  const auto stored = [&](const std::string& name) {
    return StoredTensor::From(name, *training::FindTensor(tensors_, name));
  };
  for (const LoraSettings& layer : layers_.lora) {
    const StoredTensor b = stored(layer.b_name());
    file.parameters.push_back(StoredTensor::From(layer.a_name(), Transposed(stored(layer.a_name()).data, 1)));
    file.parameters.push_back(StoredTensor::From(b.name, Transposed(b.data, layer.scale())));
    // Any other scale rounds.
    if (!IsPowerOfTwo(layer.scale())) file.extra_tensors.push_back(b);
  }
  for (const training::ReplacementSettings& layer : layers_.replaced) {
    file.extra_tensors.push_back(stored(layer.weight_name()));
    if (layer.bias) file.extra_tensors.push_back(stored(layer.bias_name()));
  }
  for (const ParameterInfo& parameter : HeadParameters(layers_)) file.extra_tensors.push_back(stored(parameter.name));
  return EncodeAdapter(file);
}

void LoraAdapter::Save(const std::string& path) const { WriteFile(path, Encode()); }

}  // namespace ontrain
