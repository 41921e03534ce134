#pragma once

#include <optional>
#include <vector>

#include "training/lora_adapter.h"
#include "training/spec/training_spec.h"

namespace ontrain::training {

// Fits adapters to a session's model, for the calls that run with one.
class Overlays {
 public:
  explicit Overlays(const TrainingSpec& spec) : spec_(spec) {}

  // Null stands for the base model.
  Overlay For(const LoraAdapter* adapter);

 private:
  const TrainingSpec& spec_;
  // Worked out when an adapter first needs them.
  std::optional<std::vector<LinearLayer>> linear_layers_;
  std::optional<HeadLayout> adapter_head_;
  std::optional<EmbeddingLayout> adapter_embedding_;
};

}  // namespace ontrain::training
