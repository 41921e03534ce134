#pragma once

#include <memory>

#include "backend/pending.h"
#include "formats/onnx.h"
#include "training/state/training_state.h"
#include "training/training_session.h"

// What leaves a session, apart from checkpoints.
namespace ontrain::training {

// A plain model for inference. It shares these weights.
onnx::Model ExportModel(const TrainingSpec& spec, Weights<Tensor> weights, const ExportOptions& options);

backend::Pending<std::shared_ptr<LoraAdapter>> ExportAdapter(const TrainingSpec& spec, const TrainingState& state);

// The inputs that only the model's own losses need, such as their labels.
NameSet InputsOfOwnLosses(const ModelForm& form);

// Gives the model's tensors that have no data the values of the weights.
void PlaceWeights(onnx::Model& exported, const Weights<Tensor>& weights);

}  // namespace ontrain::training
