#pragma once

#include "backend/pending.h"
#include "training/state/training_state.h"

// What training changes, by name: the trainable tensors, and the statistics of the BatchNorm layers that use batches.
namespace ontrain::training {

// In flat-buffer order.
backend::Pending<Feeds> GetWeights(const TrainingSpec& spec, const TrainingState& state);
// Any of them: all that are given, or none.
void SetWeights(const TrainingSpec& spec, TrainingState& state, const Feeds& weights);

}  // namespace ontrain::training
