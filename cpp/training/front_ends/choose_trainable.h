#pragma once

#include <vector>

#include "training/description/tensor_roles.h"
#include "training/state/state.h"

namespace ontrain::training {

// Gives the tensors the roles that they had in a checkpoint of ours, whose rules may have been others.
void KeepSavedRoles(std::vector<FileTensor>& tensors, const HostState& saved, const NameSet& needed);

// Sets `trainable`, among the tensors that are `needed`. The `added` parameters train unless they are `frozen`.
void ChooseTrainable(std::vector<FileTensor>& tensors, std::vector<ParameterInfo>& added, const Trainable& choice,
                     const std::vector<Pattern>& frozen, const onnx::Graph& graph, const NameSet& needed);

// What ChooseTrainable was given when a session was created, kept in order to choose again.
struct TrainableCandidates {
  [[nodiscard]] NameSet Choose(const Trainable& choice, const TrainingSpec& spec) const;

  // Without their data.
  std::vector<FileTensor> tensors;
  std::vector<ParameterInfo> added;
  std::vector<Pattern> frozen;
  NameSet needed;
  // The values that the losses read.
  Names scored{};
};

// The choice, with what kDefault stands for beside these layers.
Trainable Settled(Trainable choice, const Edits& edits);

// The spec in which just these parameters train.
TrainingSpec WithTrainable(TrainingSpec spec, const NameSet& trainable, const Names& scored);

// For one who asks that all weights train: what stays frozen, although they may not expect it.
Names WarningsOfFrozen(const onnx::Model& model, const std::vector<FileTensor>& tensors);

}  // namespace ontrain::training
