#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/onnx.h"
#include "training/values.h"

namespace ontrain {

struct UnsupportedNode {
  std::string op;
  std::string node;
  std::string reason;
};

struct ModelReport {
  // Without the initializers that the file also lists as inputs.
  std::vector<onnx::ValueInfo> inputs;
  std::vector<onnx::ValueInfo> outputs;
  // `trainable` says whether "all" includes it.
  std::vector<ParameterInfo> parameters;
  Names lora_targets;
  // Every node that cannot run, or that has no gradient and lies between a weight and an output.
  std::vector<UnsupportedNode> unsupported;
  std::vector<std::string> warnings;
};

// What training would make of a model. It needs no shapes, and no external data.
ModelReport Inspect(onnx::Model model);

}  // namespace ontrain
