#pragma once

#include <vector>

#include "training/classes.h"
#include "training/description.h"
#include "training/description/survey.h"
#include "training/losses/losses.h"
#include "training/model/inputs.h"

namespace ontrain::training {

// Fills in whether each loss takes logits or probabilities, and says so in the description.
void DescribeLosses(const Survey& survey, std::vector<Loss>& losses, ModelDescription& description);

// What `classify` reads: the output of the first loss that classifies, or else the `usual` one.
Classifier DescribeClassifier(const Survey& survey, const std::vector<Loss>& losses, const std::string& usual);

// The targets that are no inputs of the model, each once, with its batch axis, which it also gives to their losses.
std::vector<InputInfo> DescribeTargets(const onnx::Model& model, const ModelInputs& inputs, std::vector<Loss>& losses,
                                       const InputChoices& choices);

}  // namespace ontrain::training
