#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "training/trainable_model.h"

// The parameters, one after another.
namespace ontrain::training {

int64_t FlatSize(const TrainableModel& model, bool only_trainable);
Tensor ToFlatBuffer(const TrainableModel& model, bool only_trainable);
void FromFlatBuffer(const TrainableModel& model, std::span<const float> buffer, std::optional<bool> only_trainable);

}  // namespace ontrain::training
