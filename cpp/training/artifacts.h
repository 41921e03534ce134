#pragma once

#include <memory>
#include <optional>

#include "formats/onnx.h"
#include "training/options.h"

namespace ontrain {

// The four files of ONNX Runtime's `generate_artifacts`. Read the models with onnx::ReadModel or onnx::ReadModelFile.
struct Artifacts {
  // Shared, not copied: training changes it.
  std::shared_ptr<CheckpointState> checkpoint_state;
  onnx::Model train_model;
  // Evaluating, predicting and exporting need it.
  std::optional<onnx::Model> eval_model{};
  // Updates, the learning rate and schedules need it.
  std::optional<onnx::Model> optimizer_model{};
  // By default the standard operators.
  std::shared_ptr<const lowering::Registry> registry{};
  // For Dropout.
  std::optional<uint64_t> seed{};
  // As in TrainingOptions.
  std::shared_ptr<backend::Backend> backend{};
  bool backend_is_optional = false;
};

}  // namespace ontrain
