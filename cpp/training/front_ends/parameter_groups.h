#pragma once

#include <vector>

#include "training/description/tensor_roles.h"
#include "training/spec/training_spec.h"

namespace ontrain::training {

// Fills in the overrides of the spec's optimizer. Frozen parameters get them too, since they may come to train.
void ApplyGroups(const std::vector<ParameterGroup>& groups, const std::vector<FileTensor>& tensors, TrainingSpec& spec);

}  // namespace ontrain::training
