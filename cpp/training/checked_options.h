#pragma once

#include <string>
#include <string_view>

#include "formats/onnx.h"
#include "training/options.h"

namespace ontrain::training {

// The options with their values checked, TrainInfo translated and a registry and a seed filled in.
TrainingOptions CheckOptions(TrainingOptions options, const onnx::Model& model);

// Fails, naming the option, unless its value is finite and not negative.
void RequireNotNegative(std::string_view option, double value);

// Equal exactly when the options are.
std::string Describe(const OptimizerOptions& options);
std::string Describe(const LossOptions& options);

// As the TypeScript API spells it.
const char* LossName(LossType type);

}  // namespace ontrain::training
