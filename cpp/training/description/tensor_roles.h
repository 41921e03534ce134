#pragma once

#include <cstddef>
#include <vector>

#include "formats/onnx.h"
#include "lowering/registry.h"
#include "training/description.h"
#include "training/description/survey.h"

namespace ontrain::training {

// A float or quantized tensor of the file.
struct FileTensor : TensorInfo {
  [[nodiscard]] ParameterInfo AsParameter() const { return {name, module, dims, trainable}; }

  Tensor data;
  // Of the nodes that compute with it, in their order. The first is `module`.
  Names modules;
  // Of the last of those nodes, in the main graph.
  size_t last_position = 0;
  // It is float, a gradient reaches it, and no shape depends on it.
  bool can_train = false;
  // As in TensorPlace.
  bool is_bias_or_norm = false;
  // It was taken for a constant, but may have been learned.
  bool is_doubtful = false;
};

// All of them, in the file's order. A gradient counts if it comes from an output, from the scores behind one that is a
// decision, or from a value that is `also_wanted`.
std::vector<FileTensor> DescribeTensors(onnx::Model& model, const Survey& survey, const lowering::Registry& registry,
                                        const Names& also_wanted = {});

// Writes the roles into the model's metadata, where DescribeTensors finds them.
void RecordRoles(const std::vector<TensorInfo>& tensors, onnx::Model& model);

}  // namespace ontrain::training
