#pragma once

#include <memory>

#include "formats/onnx.h"
#include "training/trainable_model.h"
#include "training/training_session.h"

// What leaves a session, apart from checkpoints.
namespace ontrain::training {

// A plain model for inference. It shares the current weights.
onnx::Model ExportModel(const TrainableModel& model, const ExportOptions& options);

std::shared_ptr<LoraAdapter> ExportAdapter(const TrainableModel& model);

// The inputs that the model needs for its usual outputs, or has no use for: all but those of a loss of its own.
Names InferenceInputs(const TrainableModel& model);

}  // namespace ontrain::training
