#pragma once

#include "formats/onnx.h"
#include "training/values.h"

namespace ontrain::training {

// Exporters store equal tensors once. This gives an initializer of its own to each that training must tell apart: the
// Identity of another, a BatchNormalization's statistics, and a subgraph's constant whose name is not unique.
// The copies still share their data. Gives the names of those that were Identity nodes.
Names Unmerge(onnx::Model& model);

// Before IR version 4, every initializer had to be an input too.
void AllowNewInitializers(onnx::Model& model);

}  // namespace ontrain::training
