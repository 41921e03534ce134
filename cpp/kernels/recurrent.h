#pragma once

#include <cstdint>

#include "graph/primitives.h"

// The loops over time of Op::kRecurrent and Op::kRecurrentGradient, which have the operands' shapes and meanings.
namespace ontrain::kernels {

struct RecurrentLayer {
  Recurrence recurrence;
  int steps = 0;
  int batch = 0;
  int size = 0;
};

// What the primitives leave optional may be null.
struct RecurrentInputs {
  // For the gradient, the gates.
  const float* sums = nullptr;
  const float* weights = nullptr;
  const float* hidden = nullptr;
  const float* cell = nullptr;
  const float* reset_bias = nullptr;
  const int64_t* lengths = nullptr;
  // Only for the gradient.
  const float* states = nullptr;
  const float* memories = nullptr;
  const float* dstates = nullptr;
  const float* dcell = nullptr;
};

// Each holds the value, or for the gradient the gradient, of what it is named after.
struct RecurrentOutputs {
  float* gates = nullptr;
  float* hidden = nullptr;
  float* cell = nullptr;
  // Not for the gradient.
  float* states = nullptr;
  float* memories = nullptr;
};

int64_t RecurrentWorkspaceBytes(const RecurrentLayer& layer);
void Recur(const RecurrentLayer& layer, const RecurrentInputs& in, const RecurrentOutputs& out, float* workspace);
void RecurBackward(const RecurrentLayer& layer, const RecurrentInputs& in, const RecurrentOutputs& out,
                   float* workspace);

}  // namespace ontrain::kernels
