#pragma once

#include <vector>

#include "training/description.h"
#include "training/description/survey.h"
#include "training/losses/losses.h"
#include "training/model/inputs.h"

namespace ontrain::training {

// Fills in whether each loss takes logits or probabilities, and says so in the description.
void DescribeLosses(const Survey& survey, std::vector<Loss>& losses, ModelDescription& description);

// The targets that are no inputs of the model, each once, with its batch axis.
std::vector<InputInfo> DescribeTargets(const onnx::Model& model, const ModelInputs& inputs,
                                       const std::vector<Loss>& losses, const InputChoices& choices);

}  // namespace ontrain::training
