#pragma once

#include <vector>

#include "formats/onnx.h"
#include "training/model/lora.h"
#include "training/values.h"

namespace ontrain::training {

// Replaces each layer's matrix by a new one with scale * B A added. `tensors` has A and B under the layers' names.
// Fails with kUnsupported on a quantized layer.
void MergeLora(onnx::Model& model, const std::vector<LoraLayer>& layers, const Feeds& tensors);

}  // namespace ontrain::training
