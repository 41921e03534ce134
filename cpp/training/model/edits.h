#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/onnx.h"
#include "training/model/added_layers.h"
#include "training/model/head.h"
#include "training/model/lora.h"
#include "training/model/replaced_layers.h"
#include "training/values.h"

namespace ontrain::training {

// Added layers, fitted to one model.
struct Edits {
  [[nodiscard]] bool has_weights() const { return head || !lora.empty() || !replaced.empty(); }
  [[nodiscard]] bool empty() const { return !has_weights() && !embedding; }
  // The outputs that they put before the model's, of which they replace any of the same name.
  [[nodiscard]] Names Outputs() const { return Settings().Outputs(); }
  [[nodiscard]] AddedLayers Settings() const;
  // The new parameters, without prefixes: A and B of each layer, then the weights and biases of the replaced layers and
  // of the head.
  [[nodiscard]] std::vector<ParameterInfo> Parameters() const;
  // Their first values, as PEFT and PyTorch draw them. Those of replaced layers always come from elsewhere.
  [[nodiscard]] Feeds InitialValues(uint64_t seed) const;
  // Those of them that an adapter has, under the model's names. Fails if a shape differs, but for a smaller head's.
  [[nodiscard]] Feeds ValuesIn(const Feeds& adapter) const;
  void ApplyTo(onnx::Model& model, LoraForm form) const;

  std::optional<HeadLayout> head;
  std::optional<EmbeddingLayout> embedding;
  std::vector<LoraLayer> lora;
  std::vector<ReplacedLayer> replaced;
  // Keep the tensors of an adapter apart from the session's.
  std::string head_prefix;
  std::string lora_prefix;
  // As in AddedLayers.
  bool is_multi_label = false;
};

// Whether a tensor of a head with fewer classes can fill the leading rows of one with `shape`.
bool IsSmallerHead(const std::string& name, const Shape& smaller, const Shape& shape);

}  // namespace ontrain::training
