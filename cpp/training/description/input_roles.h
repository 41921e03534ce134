#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "training/description/survey.h"
#include "training/model/inputs.h"

namespace ontrain::training {

// Each input's role and batch axis, by its shape, its readers and its name, unless `choices` has them.
ModelInputs DescribeInputs(const Survey& survey, const InputChoices& choices);

// A warning if a free axis that has been taken for the batch may be time instead. Otherwise empty.
std::string DoubtOfBatchAxis(const Survey& survey, const ModelInputs& inputs, const InputChoices& choices);

// For the target of an output: the `chosen` one, or the axis that the output shares with the inputs' batch, or 0.
std::optional<int> BatchAxisOfTarget(const onnx::Graph& graph, const ModelInputs& inputs, const std::string& output,
                                     std::optional<int64_t> chosen);

}  // namespace ontrain::training
